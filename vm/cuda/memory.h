#pragma once

#include <cstddef>

#include "vm/cuda/device.h"

namespace vmx::cuda {

/// Uninitialised device memory, which the host must not touch. Freeing it waits for the device.
class DeviceBlock {
 public:
  DeviceBlock() = default;
  /// Has `bytes`, or up to `wished` if the device has room. Throws UserError.
  DeviceBlock(const Device& device, size_t bytes, size_t wished = 0);

  std::byte* data() const { return data_.get(); }
  size_t size() const { return data_ ? size_ : 0; }

 private:
  Owned<std::byte*> data_;
  size_t size_ = 0;
};

}  // namespace vmx::cuda
