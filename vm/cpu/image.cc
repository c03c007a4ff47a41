#include "vm/cpu/image.h"

#include <algorithm>

#include "format/error.h"
#include "format/perf_map.h"
#include "vm/cpu/host.h"

namespace vmx {
namespace {

const fb::ImageT& chooseImage(const fb::ExecutableT& executable) {
  const int hostLevel = hostCpuLevel();
  const fb::ImageT* best = nullptr;
  int bestLevel = 0;
  std::string targets;
  for (const auto& image : executable.images) {
    targets += (targets.empty() ? "" : ", ") + image->target;
    const bool needsBf16 = image->target == kBf16Target;
    const int level = cpuLevelOf(image->target) + (needsBf16 ? 1 : 0);
    if (level > bestLevel && (needsBf16 ? hostHasBf16() : level <= hostLevel)) {
      best = image.get();
      bestLevel = level;
    }
  }
  if (best == nullptr) {
    throw UserError(ErrorKind::Unsupported, "the model has code for {}, but this CPU runs x86-64-v{} at most; {}",
                    targets.empty() ? "no target" : targets, hostLevel,
                    hostLevel < 2 ? "VMX needs x86-64-v2" : "compile it with --target portable");
  }
  return *best;
}

}  // namespace

CpuImage loadCpuImage(const ExecutableFile& file) {
  const fb::ImageT& image = chooseImage(file.executable());
  const Bytes code = file.code(image);
  CpuImage loaded{.target = image.target, .codeSet = image.code_set, .code = Mapping::anonymous(code.size())};
  std::ranges::copy(code, loaded.code.data());
  loaded.code.makeExecutable();
  for (const uint64_t entry : image.entries) {
    loaded.kernels.push_back(reinterpret_cast<KernelFunction>(loaded.code.data() + entry));
  }
  if (wantsPerfMap()) {
    std::vector<std::string> names;
    for (const auto& kernel : file.executable().kernels) {
      if (kernel->device == fb::Device::Cpu && kernel->code_set == image.code_set) names.push_back(kernel->name);
    }
    addToPerfMap(code, names, loaded.kernels);
  }
  return loaded;
}

}  // namespace vmx
