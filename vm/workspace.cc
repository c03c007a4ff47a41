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
  if (region == 0 && bytes > kTinyArenaBytes) return std::max(bytes, kHugePageBytes);
  return bytes < kHugePageBytes ? std::bit_ceil(bytes) : bytes;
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
  if (isGuarded_) return OutputMemory(allocateGuarded(bytes));
  return {static_cast<size_t>(bytes), outputs_};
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
