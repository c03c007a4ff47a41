#include "vm/output_memory.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "format/layout.h"
#include "vm/fork_guard.h"

namespace vmx {
namespace {

// Enough for the keys and values of a deep decoder; each take looks at all of them.
constexpr size_t kMaxBlocks = 256;
constexpr size_t kMaxBytes = size_t{256} << 20;
// The rests that outlast a take of new memory. Without any, outputs that live for a few runs would lose theirs.
constexpr size_t kRestBytesWhileGrowing = size_t{8} << 20;
// A mapping serves no output that is more times smaller. If that were kept, the large size would fault in anew.
constexpr size_t kMaxOversize = 4;

/// Eight sizes to an octave, so that an output that grows a little from run to run finds its block again.
size_t sizeClassOf(size_t bytes) { return roundUp(bytes, std::bit_floor(bytes) / 8); }

/// Frees the oldest of `pieces`, until the others are at most kMaxBlocks and `bytes` in all.
void keepNewest(auto& pieces, size_t bytes) {
  auto first = pieces.end();
  for (size_t count = 0; first != pieces.begin() && count < kMaxBlocks && first[-1].size() <= bytes; ++count) {
    bytes -= (--first)->size();
  }
  pieces.erase(pieces.begin(), first);
}

}  // namespace

// With this room, neither taking nor giving allocates.
BlockPool::BlockPool() {
  idle_.reserve(kMaxBlocks + 1);
  rests_.reserve(kMaxBlocks + 1);
}

Block BlockPool::take(size_t bytes) {
  bytes = sizeClassOf(bytes);
  Block block = takeIdle(bytes);
  block.reserve(bytes, 0);
  return block;
}

/// The smallest block that fits. Failing that, the largest mapping that can grow to fit, or else an empty block.
Block BlockPool::takeIdle(size_t bytes) {
  const auto isUsable = [&](const Block& idle) {
    if (idle.isMapped()) return bytes >= Block::kMappedBytes && idle.size() <= kMaxOversize * bytes;
    return idle.size() == bytes || idle.size() == sizeClassOf(bytes + 1);
  };
  const auto misfit = [&](const Block& idle) {
    if (!isUsable(idle)) return std::pair(2, size_t{0});
    return idle.size() >= bytes ? std::pair(0, idle.size()) : std::pair(1, bytes - idle.size());
  };

  Block block;
  const ForkSafeLock lock(mutex_);
  if (const auto best = std::ranges::min_element(idle_, {}, misfit); best != idle_.end() && isUsable(*best)) {
    block = std::move(*best);
    idle_.erase(best);
  }
  if (block.size() < bytes) {
    keepNewest(rests_, kRestBytesWhileGrowing);
  } else if (block.size() > bytes && block.isMapped()) {
    rests_.push_back(block.splitAt(bytes));
    keepNewest(rests_, kMaxBytes);
  }
  return block;
}

void BlockPool::give(Block block) {
  if (block.size() > kMaxBytes) return;
  const ForkSafeLock lock(mutex_);
  // A rest is here only while its front is lent, so no other block can end where it starts.
  if (const auto rest = std::ranges::find(rests_, block.data() + block.size(), &Mapping::data); rest != rests_.end()) {
    block.rejoin(std::move(*rest));
    rests_.erase(rest);
  }
  idle_.push_back(std::move(block));
  keepNewest(idle_, kMaxBytes);
}

void BlockPool::clear() {
  const ForkSafeLock lock(mutex_);
  idle_.clear();
  rests_.clear();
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
