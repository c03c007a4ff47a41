#include "compiler/cpu/jit.h"

#include <llvm/ExecutionEngine/Orc/LLJIT.h>

#include "compiler/cpu/machine_code.h"
#include "format/error.h"
#include "format/perf_map.h"

namespace vmx::compiler {
namespace {

void check(llvm::Error error) {
  if (error) throw InternalError("ORC failed: {}", llvm::toString(std::move(error)));
}

}  // namespace

LoadedKernels loadKernels(std::span<const std::vector<char>> objects, const std::vector<std::string>& names) {
  initializeX86();
  // Kernels import nothing here either, so that what runs in process also runs from a file.
  auto created = llvm::orc::LLJITBuilder()
                     .setLinkProcessSymbolsByDefault(false)
                     .setPlatformSetUp(llvm::orc::setUpInactivePlatform)
                     .create();
  check(created.takeError());
  const std::shared_ptr<llvm::orc::LLJIT> jit = std::move(*created);
  for (const std::vector<char>& object : objects) {
    check(jit->addObjectFile(llvm::MemoryBuffer::getMemBufferCopy({object.data(), object.size()})));
  }
  LoadedKernels loaded = {.owner = jit};
  for (const std::string& name : names) {
    auto address = jit->lookup(name);
    check(address.takeError());
    loaded.functions.push_back(address->toPtr<KernelFunction>());
  }
  if (wantsPerfMap()) {
    for (const auto& object : objects) addToPerfMap(std::as_bytes(std::span(object)), names, loaded.functions);
    // perf cannot tell apart two functions that had one address, so this code stays until the process ends.
    std::ignore = new std::shared_ptr(jit);
  }
  return loaded;
}

}  // namespace vmx::compiler
