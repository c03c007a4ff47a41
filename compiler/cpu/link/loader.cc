#include "compiler/cpu/link/loader.h"

#include <algorithm>

#include "format/mapping.h"
#include "format/perf_map.h"

namespace vmx::compiler {

LoadedKernels loadKernels(const LinkedImage& image, const std::vector<std::string>& names) {
  const auto code = std::make_shared<Mapping>(Mapping::anonymous(image.bytes.size()));
  std::ranges::copy(image.bytes, code->data());
  code->makeExecutable();
  LoadedKernels loaded = {.owner = code};
  for (const uint64_t entry : image.entries) {
    loaded.functions.push_back(reinterpret_cast<KernelFunction>(code->data() + entry));
  }
  if (wantsPerfMap()) {
    addToPerfMap(image.bytes, names, loaded.functions);
    // perf cannot tell apart two functions that had one address, so this code stays until the process ends.
    std::ignore = new std::shared_ptr(code);
  }
  return loaded;
}

}  // namespace vmx::compiler
