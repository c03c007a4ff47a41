#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <vector>

#include "vm/block.h"

namespace vmx {

/// Keeps the blocks of released outputs, whose pages a new block would have to fault in again. Any thread may use it.
///
/// The caller may keep an output for good, so a block that is lent is never much longer than was asked. Of a longer
/// mapping only the front is lent. The rest stays here, to be joined to the front when that comes back, or to be
/// unmapped when the pool needs new memory.
class BlockPool {
 public:
  /// Below this size malloc recycles memory by itself.
  static constexpr size_t kMinBytes = size_t{64} << 10;

  BlockPool();

  Block take(size_t bytes);
  void give(Block block);
  void clear();

 private:
  Block takeIdle(size_t bytes);

  std::mutex mutex_;
  // Both oldest first.
  std::vector<Block> idle_;
  std::vector<Mapping> rests_;
};

/// The memory of an output that the runtime allocated. It may outlive its context and die on any thread.
class OutputMemory {
 public:
  OutputMemory() = default;
  OutputMemory(size_t bytes, const std::shared_ptr<BlockPool>& pool);
  explicit OutputMemory(std::shared_ptr<std::byte> shared) : shared_(std::move(shared)) {}
  OutputMemory(OutputMemory&&) noexcept = default;
  OutputMemory& operator=(OutputMemory&& other) noexcept;
  OutputMemory(const OutputMemory&) = delete;
  OutputMemory& operator=(const OutputMemory&) = delete;
  ~OutputMemory() { recycle(); }

  /// Null only if there is no memory; an empty tensor has an address too.
  std::byte* data() const { return shared_ ? shared_.get() : block_.data(); }

 private:
  void recycle();

  Block block_;
  std::weak_ptr<BlockPool> pool_;
  std::shared_ptr<std::byte> shared_;
};

}  // namespace vmx
