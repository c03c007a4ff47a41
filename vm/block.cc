#include "vm/block.h"

#include <algorithm>
#include <bit>

#include "format/layout.h"

namespace vmx {
namespace {

// From here on, clearing one huge page is quicker than faulting in the small ones.
constexpr size_t kLargeBlockBytes = size_t{512} << 10;

}  // namespace

void Block::reserve(size_t bytes, size_t kept) {
  if (bytes <= size()) return;
  if (bytes < kLargeBlockBytes) {
    std::unique_ptr<std::byte, Free> larger(static_cast<std::byte*>(::operator new(bytes, kAlignment)));
    std::copy_n(data(), kept, larger.get());
    small_ = std::move(larger);
    smallSize_ = bytes;
    return;
  }
  large_.grow(roundUp(bytes, kHugePageBytes));
  if (small_) std::copy_n(small_.get(), kept, large_.data());
  small_.reset();
}

Block BlockPool::take(size_t bytes) {
  Block block;
  {
    // The smallest that fits without much waste; failing that the largest of those too small, whose pages are reused.
    const size_t tooLarge = std::max(4 * bytes, kHugePageBytes + 1);
    const auto misfit = [&](const Block& idle) {
      return idle.size() >= bytes ? std::pair(idle.size() < tooLarge ? 0 : 2, idle.size())
                                  : std::pair(1, bytes - idle.size());
    };
    const std::scoped_lock lock(mutex_);
    const auto best = std::ranges::min_element(idle_, {}, misfit);
    if (best != idle_.end() && best->size() < tooLarge) {
      idleBytes_ -= best->size();
      block = std::move(*best);
      idle_.erase(best);
    }
  }
  block.reserve(bytes < kLargeBlockBytes / 2 ? std::bit_ceil(bytes) : bytes, 0);
  return block;
}

void BlockPool::give(Block block) {
  if (block.size() > kMaxBytes) return;
  const std::scoped_lock lock(mutex_);
  idleBytes_ += block.size();
  idle_.push_back(std::move(block));
  while (idle_.size() > kMaxBlocks || idleBytes_ > kMaxBytes) {
    idleBytes_ -= idle_.front().size();
    idle_.erase(idle_.begin());
  }
}

void BlockPool::clear() {
  const std::scoped_lock lock(mutex_);
  idle_.clear();
  idleBytes_ = 0;
}

OutputMemory::OutputMemory(size_t bytes, const std::shared_ptr<BlockPool>& pool) {
  if (bytes < BlockPool::kMinBytes) {
    block_.reserve(std::max<size_t>(bytes, 1), 0);
  } else {
    block_ = pool->take(bytes);
    pool_ = pool;
  }
}

OutputMemory& OutputMemory::operator=(OutputMemory&& other) noexcept {
  recycle();
  block_ = std::move(other.block_);
  pool_ = std::move(other.pool_);
  shared_ = std::move(other.shared_);
  return *this;
}

void OutputMemory::recycle() {
  if (const std::shared_ptr<BlockPool> pool = pool_.lock()) pool->give(std::move(block_));
}

}  // namespace vmx
