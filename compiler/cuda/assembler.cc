#include "compiler/cuda/assembler.h"

#include <llvm/ADT/ScopeExit.h>
#include <llvm/ADT/SmallString.h>
#include <llvm/Support/FileSystem.h>
#include <llvm/Support/MemoryBuffer.h>
#include <llvm/Support/Program.h>

#include <algorithm>
#include <cstdlib>

#include "compiler/codegen/compile_jobs.h"
#include "format/cuda_abi.h"
#include "format/file.h"

namespace vmx::compiler::cuda {
namespace {

/// Empty if there is none.
std::string findPtxas() {
  if (const char* chosen = secure_getenv("VMX_PTXAS")) return chosen;
  const auto found = llvm::sys::findProgramByName("ptxas");
  return found ? *found : "";
}

std::vector<char> contentsOf(const std::string& path) {
  const auto file = llvm::MemoryBuffer::getFile(path);
  return file ? std::vector((*file)->getBufferStart(), (*file)->getBufferEnd()) : std::vector<char>();
}

std::vector<char> assembleModule(const std::string& program, const std::string& card, const std::string& ptx) {
  llvm::SmallString<128> folder;
  if (const std::error_code error = llvm::sys::fs::createUniqueDirectory("vmx-ptxas", folder)) {
    throw UserError(ErrorKind::Io, "cannot make a folder for ptxas: {}", error.message());
  }
  const auto removal = llvm::make_scope_exit([&] { std::ignore = llvm::sys::fs::remove_directories(folder); });
  const std::string source = (folder + "/module.ptx").str();
  const std::string code = (folder + "/module.cubin").str();
  const std::string report = (folder + "/report").str();
  writeFile(source, std::array{std::as_bytes(std::span(ptx))});
  std::string failure;
  llvm::sys::ExecuteAndWait(program, {program, "--gpu-name", card, source, "--output-file", code}, std::nullopt,
                            {llvm::StringRef(), report, report}, 0, 0, &failure);
  if (std::vector<char> bytes = contentsOf(code); !bytes.empty()) return bytes;
  const std::vector<char> said = contentsOf(report);
  throw UserError(ErrorKind::Unsupported, "'{}' makes no code for {}: {}{}", program, card, failure,
                  llvm::StringRef(said.data(), said.size()).split('\n').first.str());
}

}  // namespace

Assembler::Assembler(const std::vector<std::string>& targets) : program_(findPtxas()) {
  for (const std::string& target : targets) {
    if (!target.starts_with(kCudaCardPrefix) || std::ranges::count(cards_, target) != 0) continue;
    if (int capability = 0;
        llvm::StringRef(target).substr(kCudaCardPrefix.size()).getAsInteger(10, capability) || capability < 80) {
      throw UserError(ErrorKind::InvalidArgument, "there is no target '{}'; a card is sm_80, sm_86, sm_90 or the like",
                      target);
    }
    cards_.push_back(target);
  }
  isRequired_ = !cards_.empty();
  if (isRequired_ && program_.empty()) {
    throw UserError(ErrorKind::Unsupported,
                    "the target {} needs NVIDIA's ptxas; put it on the PATH, or name it in VMX_PTXAS", cards_[0]);
  }
  if (!isRequired_ && !program_.empty() && std::ranges::count(targets, kCudaTarget) != 0) cards_ = {"sm_80", "sm_90"};
}

std::vector<CodeImage> Assembler::assemble(const std::vector<std::string>& modules) const {
  std::vector<CodeImage> images;
  for (const std::string& card : cards_) {
    CompileJobs jobs;
    for (const std::string& ptx : modules) jobs.start([&] { return assembleModule(program_, card, ptx); });
    try {
      for (const std::vector<char>& code : jobs.finish()) {
        const auto bytes = std::as_bytes(std::span(code));
        images.push_back({card, {bytes.begin(), bytes.end()}});
      }
    } catch (const UserError&) {
      if (isRequired_) throw;  // else the PTX serves, as it does without ptxas
    }
  }
  return images;
}

}  // namespace vmx::compiler::cuda
