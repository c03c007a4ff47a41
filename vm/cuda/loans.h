#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <vector>

#include "vm/cuda/memory.h"
#include "vm/cuda/ordering.h"

namespace vmx::cuda {

class DevicePool;

struct TrackedBlock {
  explicit TrackedBlock(DeviceBlock given) : block(std::move(given)) {}

  DeviceBlock block;
  Uses uses;
};

/// Device memory that the application holds. It is found by address, whichever library hands it back.
class Loan {
 public:
  /// At its end, on any thread, the memory goes to the pool if there is one, and else is freed.
  static std::shared_ptr<Loan> make(std::unique_ptr<TrackedBlock> memory, std::weak_ptr<DevicePool> pool = {});
  /// Null for memory that is not VMX's.
  static std::shared_ptr<Loan> at(const void* address);

  Loan(const Loan&) = delete;
  Loan& operator=(const Loan&) = delete;
  ~Loan();

  std::byte* data() const { return memory_->block.data(); }
  Uses& uses() const { return memory_->uses; }

 private:
  Loan(std::unique_ptr<TrackedBlock> memory, std::weak_ptr<DevicePool> pool)
      : memory_(std::move(memory)), pool_(std::move(pool)) {}

  std::unique_ptr<TrackedBlock> memory_;
  std::weak_ptr<DevicePool> pool_;
};

/// Keeps the blocks of released outputs, because allocating and freeing stall the device.
class DevicePool : public std::enable_shared_from_this<DevicePool> {
 public:
  explicit DevicePool(const Device& device) : device_(device) {}

  /// The stream's later work may write to it.
  std::shared_ptr<Loan> take(size_t bytes, const StreamView& stream);
  void give(std::unique_ptr<TrackedBlock> memory);
  /// Meanwhile nothing is freed, as launches that the driver has not seen yet may use it.
  void hold(bool isHeld);
  void clear();

 private:
  static constexpr size_t kMaxBlocks = 1024;
  static constexpr size_t kMaxBytes = size_t{1} << 30;
  /// A wait for the whole device frees blocks of their open readers. This many of one size share its cost.
  static constexpr ptrdiff_t kBlocksForOneWait = 8;

  std::unique_ptr<TrackedBlock> takeIdle(size_t least, size_t most, const StreamView& stream);
  void shrink();

  Device device_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<TrackedBlock>> idle_;  // oldest first
  size_t idleBytes_ = 0;
  bool isHeld_ = false;
};

}  // namespace vmx::cuda
