#include "vm/cuda/image.h"

#include <array>
#include <map>
#include <string>

#include "format/error.h"
#include "vm/cuda/stream.h"
#include "vm/cuda/strided_copy.h"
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

Image::Image(int ordinal, const fb::ExecutableT& executable, std::span<const Bytes> ptx,
             std::span<const void* const> weights)
    : device_(Device::open(ordinal)) {
  const Current current(device_);
  loadKernels(executable, ptx);
  uploadWeights(executable, weights);
  log(LogLevel::Info, "put {} bytes of weights on CUDA device {}", weights_.size(), ordinal);
}

ModuleHandle Image::loadModule(const std::string& ptx) {
  std::array<char, 2048> errors = {};
  std::array options = {kJitErrorLog, kJitErrorLogBytes};
  std::array<void*, 2> values = {errors.data(), reinterpret_cast<void*>(errors.size() - 1)};
  try {
    modules_.push_back(
        create(device_, driver().loadModule, ptx.c_str(), options.size(), options.data(), values.data()));
  } catch (const UserError& error) {
    if (error.kind() == ErrorKind::OutOfMemory) throw;
    throw UserError(ErrorKind::Unsupported, "the CUDA driver refuses the model's kernels: {} {}", error.what(),
                    errors.data());
  }
  return modules_.back().get();
}

void Image::loadKernels(const fb::ExecutableT& executable, std::span<const Bytes> ptx) {
  for (const Bytes text : ptx) loadModule({reinterpret_cast<const char*>(text.data()), text.size()});
  for (const auto& kernel : executable.kernels) {
    Kernel& loaded = kernels_.emplace_back();
    if (kernel->device != fb::Device::Cuda) continue;
    if (kernel->module_ >= ptx.size()) {
      throw UserError(ErrorKind::InvalidModel, "the model lacks the code of its kernel '{}'", kernel->name);
    }
    loaded = findKernel(modules_[kernel->module_].get(), kernel->name.c_str(), kernel->threads, kernel->shared_bytes);
  }
  stridedCopy_ = findKernel(loadModule(StridedCopy::ptx()), StridedCopy::kName, StridedCopy::kThreads, 0);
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
