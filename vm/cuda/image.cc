#include "vm/cuda/image.h"

#include <map>
#include <string>

#include "format/cuda_abi.h"
#include "format/error.h"
#include "vm/cuda/stream.h"
#include "vm/cuda/strided_copy.h"
#include "vm/fork_guard.h"
#include "vm/log.h"

namespace vmx::cuda {
namespace {

// What cuBLASLt's fastest kernels ask for.
constexpr size_t kWeightAlignment = 256;

Kernel findKernel(ModuleHandle module, const char* name, uint32_t threads, uint32_t sharedBytes) {
  Kernel kernel = {.threads = threads, .sharedBytes = sharedBytes};
  driver().getFunction(&kernel.function, module, name);
  if (sharedBytes > 0) driver().setAttribute(kernel.function, kMaxDynamicSharedBytes, static_cast<int>(sharedBytes));
  return kernel;
}

}  // namespace

Image::Image(int ordinal, const fb::ExecutableT& executable, std::vector<ModuleCode> code,
             std::span<const void* const> weights)
    : device_(Device::open(ordinal)) {
  const Current current(device_);
  loadKernels(executable, std::move(code));
  uploadWeights(executable, weights);
  log(LogLevel::Info, "put {} bytes of weights on CUDA device {}", weights_.size(), ordinal);
}

void Image::keep(std::shared_ptr<const void> memory) const {
  const ForkSafeLock lock(mutex_);
  kept_.push_back(std::move(memory));
}

void Image::loadKernels(const fb::ExecutableT& executable, std::vector<ModuleCode> code) {
  const std::string copying = StridedCopy::ptx();
  code.push_back({std::string(kCudaTarget), std::as_bytes(std::span(copying))});
  modules_ = loadModules(device_, code);
  for (const auto& kernel : executable.kernels) {
    Kernel& loaded = kernels_.emplace_back();
    if (kernel->device != fb::Device::Cuda) continue;
    if (kernel->module_ >= modules_.size() - 1) {
      throw UserError(ErrorKind::InvalidModel, "the model lacks the code of its kernel '{}'", kernel->name);
    }
    loaded = findKernel(modules_[kernel->module_].get(), kernel->name.c_str(), kernel->threads, kernel->shared_bytes);
  }
  stridedCopy_ = findKernel(modules_.back().get(), StridedCopy::kName, StridedCopy::kThreads, 0);
}

// The file also holds the weights that are packed for the CPU, and several of its entries may share their bytes.
void Image::uploadWeights(const fb::ExecutableT& executable, std::span<const void* const> weights) {
  std::map<std::pair<const void*, size_t>, size_t> placed;
  size_t total = 0;
  offsets_.resize(weights.size());
  for (const auto& function : executable.functions) {
    if (function->device != fb::Device::Cuda) continue;
    for (const uint32_t index : function->weights) {
      const size_t size = executable.weights[index].size();
      const auto [place, isNew] = placed.try_emplace({weights[index], size}, total);
      if (isNew) total += roundUp(size, kWeightAlignment);
      offsets_[index] = place->second;
    }
  }
  weights_ = DeviceBlock(device_, total);
  Stream stream(device_);
  for (const auto& [source, offset] : placed) {
    stream.upload(weights_.data() + offset, {static_cast<const std::byte*>(source.first), source.second});
  }
  stream.wait();
}

}  // namespace vmx::cuda
