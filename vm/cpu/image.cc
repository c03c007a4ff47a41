#include "vm/cpu/image.h"

#include <algorithm>

#include "format/cuda_abi.h"
#include "format/error.h"
#include "format/perf_map.h"
#include "vm/cpu/host.h"

namespace vmx {
namespace {

const fb::ImageT& chooseImage(const fb::ExecutableT& executable) {
  std::vector<CpuTargetInfo> runnable = hostTargets();
  std::ranges::reverse(runnable);
  for (const CpuTargetInfo& target : runnable) {
    for (const auto& image : executable.images) {
      if (image->target == target.name) return *image;
    }
  }
  std::string targets;
  for (const auto& image : executable.images) {
    if (!isForCuda(image->target)) targets += (targets.empty() ? "" : ", ") + image->target;
  }
  throw UserError(ErrorKind::Unsupported,
                  "the model has code for {}, but this CPU runs {} at most; compile it with --target {}",
                  targets.empty() ? "no target" : targets, bestHostTarget().name,
                  targets.find(hostArchitecture()) != std::string::npos ? "portable" : hostArchitecture());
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
