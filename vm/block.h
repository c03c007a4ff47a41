#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <new>
#include <vector>

#include "format/kernel_abi.h"
#include "format/mapping.h"

namespace vmx {

/// Uninitialised memory, aligned to kBufferAlignment. A large block lies in huge pages.
class Block {
 public:
  Block() = default;
  explicit Block(size_t bytes) { reserve(bytes, 0); }

  std::byte* data() const { return small_ ? small_.get() : large_.data(); }
  size_t size() const { return small_ ? smallSize_ : large_.size(); }

  /// Makes it at least `bytes` long, keeping the first `kept`. It is unchanged if that fails.
  void reserve(size_t bytes, size_t kept);

 private:
  static constexpr std::align_val_t kAlignment{kBufferAlignment};

  struct Free {
    void operator()(std::byte* data) const { ::operator delete(data, kAlignment); }
  };

  std::unique_ptr<std::byte, Free> small_;
  size_t smallSize_ = 0;
  Mapping large_;
};

/// Keeps the blocks of released outputs, whose pages a new block would have to fault in again. Any thread may use it.
class BlockPool {
 public:
  /// Below this size malloc recycles memory by itself.
  static constexpr size_t kMinBytes = size_t{64} << 10;

  BlockPool() { idle_.reserve(kMaxBlocks + 1); }

  Block take(size_t bytes);
  void give(Block block);
  void clear();

 private:
  static constexpr size_t kMaxBlocks = 128;
  static constexpr size_t kMaxBytes = size_t{256} << 20;

  std::mutex mutex_;
  std::vector<Block> idle_;  // oldest first
  size_t idleBytes_ = 0;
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
