#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <vector>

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

/// Keeps the blocks of released outputs, because allocating and freeing stall the device. A block is used again in the
/// order of the context's stream. Any thread may release one, and it may outlive the pool.
class DevicePool : public std::enable_shared_from_this<DevicePool> {
 public:
  explicit DevicePool(const Device& device) : device_(device) {}

  std::shared_ptr<std::byte> take(size_t bytes);
  /// Meanwhile nothing is freed, as launches that the driver has not seen yet may use it.
  void hold(bool isHeld);
  void clear();

 private:
  static constexpr size_t kMaxBlocks = 1024;
  static constexpr size_t kMaxBytes = size_t{1} << 30;

  struct Loan;

  void give(DeviceBlock block);
  void shrink();

  Device device_;
  std::mutex mutex_;
  std::vector<DeviceBlock> idle_;  // oldest first
  size_t idleBytes_ = 0;
  bool isHeld_ = false;
};

}  // namespace vmx::cuda
