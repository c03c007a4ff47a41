#include "vm/workspace.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "format/error.h"
#include "format/layout.h"
#include "vm/guarded_memory.h"
#include "vm/log.h"

namespace vmx {
namespace {

// Spare room lets the next larger shape run on pages that are already there.
size_t capacityFor(size_t region, size_t bytes) {
  constexpr size_t kTinyArenaBytes = size_t{16} << 10;
  // Where a block is mapped, clearing one huge page is quicker than faulting in the small ones.
  const bool takesHugePages = bytes > (region == 0 ? kTinyArenaBytes : Block::kMappedBytes / 2);
  return takesHugePages ? roundUp(bytes, kHugePageBytes) : std::bit_ceil(bytes);
}

}  // namespace

void Workspace::enlarge(size_t index, int64_t bytes, bool keepsContents) {
  Region& region = regions_[index];
  checkLimit(bytes - region.bytes);
  if (static_cast<size_t>(bytes) > region.block.size()) {
    region.block.reserve(capacityFor(index, bytes), keepsContents ? region.bytes : 0);
    log(LogLevel::Debug, "region {} grew to {} bytes", index, region.block.size());
  }
  regionBytes_ += bytes - region.bytes;
  region.bytes = bytes;
}

std::byte* Workspace::reserveGuarded(size_t index, int64_t bytes, bool keepsContents) {
  Region& region = regions_[index];
  checkLimit(bytes - region.bytes);
  std::shared_ptr<std::byte> fresh = allocateGuarded(bytes);
  if (keepsContents) std::copy_n(region.guarded.get(), std::min(region.bytes, bytes), fresh.get());
  regionBytes_ += bytes - region.bytes;
  region = {.bytes = bytes, .guarded = std::move(fresh)};
  return region.guarded.get();
}

OutputMemory Workspace::allocateOutput(int64_t bytes) {
  countOutput(bytes);
  return allocateCounted(bytes);
}

OutputMemory Workspace::allocateCounted(int64_t bytes) {
  if (isGuarded_) return OutputMemory(allocateGuarded(bytes));
  return {static_cast<size_t>(bytes), outputs_};
}

int64_t Workspace::grantSpareRows(int64_t rows, int64_t rowBytes) {
  rows = std::clamp<int64_t>((limit_ - regionBytes_ - outputBytes_ - spareBytes_) / rowBytes, 0, rows);
  spareBytes_ += rows * rowBytes;
  return rows;
}

void Workspace::countOutput(int64_t bytes) {
  checkLimit(bytes);
  outputBytes_ += bytes;
}

void Workspace::checkLimit(int64_t moreBytes) const {
  checkTotal(static_cast<uint64_t>(regionBytes_ + outputBytes_) + moreBytes);
}

void Workspace::checkTotal(uint64_t needed) const {
  if (std::cmp_less_equal(needed, limit_)) return;
  if (limit_ == kNoLimit) throw UserError(ErrorKind::OutOfMemory, "cannot allocate {} bytes", needed);
  throw UserError(ErrorKind::OutOfMemory, "the run needs at least {} bytes, but the context's memory limit is {}",
                  needed, limit_);
}

void Workspace::trim() {
  for (Region& region : regions_) region = {};
  regionBytes_ = 0;
  outputs_->clear();
}

}  // namespace vmx
