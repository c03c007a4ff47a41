#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "format/layout.h"
#include "format/vmx_generated.h"
#include "vm/cuda/batch.h"
#include "vm/cuda/memory.h"
#include "vm/cuda/modules.h"

namespace vmx::cuda {

/// A program's kernels and weights on a device. All the program's contexts share it.
class Image {
 public:
  /// `weights` are the host's copies. Throws UserError.
  Image(int ordinal, const fb::ExecutableT& executable, std::vector<ModuleCode> code,
        std::span<const void* const> weights);

  const Device& device() const { return device_; }
  /// A CPU kernel has no function.
  const Kernel& kernel(size_t index) const { return kernels_[index]; }
  const Kernel& stridedCopy() const { return stridedCopy_; }
  const std::byte* weight(size_t index) const { return weights_.data() + offsets_[index]; }
  bool isWeight(const void* data) const { return addressOf(data) - addressOf(weights_.data()) < weights_.size(); }
  /// Holds memory for as long as the kernels live. Any thread may call it.
  void keep(std::shared_ptr<const void> memory) const;

 private:
  void loadKernels(const fb::ExecutableT& executable, std::vector<ModuleCode> code);
  void uploadWeights(const fb::ExecutableT& executable, std::span<const void* const> weights);

  Device device_;
  std::vector<Owned<ModuleHandle>> modules_;
  std::vector<Kernel> kernels_;
  Kernel stridedCopy_;
  DeviceBlock weights_;
  std::vector<size_t> offsets_;
  mutable std::mutex mutex_;
  mutable std::vector<std::shared_ptr<const void>> kept_;
};

}  // namespace vmx::cuda
