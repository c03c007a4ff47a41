#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <vector>

#include "format/memory_checks.h"
#include "vm/block.h"
#include "vm/output_memory.h"

namespace vmx {

/// All the memory of one context: regions that only grow, and the outputs of the current run, under one limit.
class Workspace {
 public:
  static constexpr int64_t kNoLimit = std::numeric_limits<int64_t>::max();

  explicit Workspace(size_t regions) : regions_(regions) {}

  /// Makes a region at least `bytes` long.
  std::byte* reserve(size_t region, int64_t bytes, bool keepsContents = false) {
    if (isGuarded_) [[unlikely]] {
      return reserveGuarded(region, bytes, keepsContents);
    }
    if (bytes > regions_[region].bytes) [[unlikely]] {
      enlarge(region, bytes, keepsContents);
    }
    return regions_[region].block.data();
  }
  void swap(size_t a, size_t b) { std::swap(regions_[a], regions_[b]); }

  /// Recycles outputs through a pool that other workspaces use too.
  void shareOutputs(std::shared_ptr<BlockPool> pool) { outputs_ = std::move(pool); }

  void beginRun() { outputBytes_ = spareBytes_ = 0; }
  OutputMemory allocateOutput(int64_t bytes);
  /// For bytes that countOutput and grantSpareRows have allowed.
  OutputMemory allocateCounted(int64_t bytes);
  /// How many of the spare rows that a cache wishes for fit in what the limit leaves. The run could do without them,
  /// so they never count against what it needs later.
  int64_t grantSpareRows(int64_t rows, int64_t rowBytes);

  // A device's memory is held elsewhere, and falls under the same limit.
  void checkLimit(int64_t moreBytes) const;
  void addDeviceBytes(int64_t bytes) { regionBytes_ += bytes; }
  void countOutput(int64_t bytes);

  /// The limit counts the bytes asked for, not the pages that hold them.
  void setLimit(int64_t bytes) { limit_ = bytes; }
  bool hasLimit() const { return limit_ != kNoLimit; }
  /// Fails if a run that needs so much in all would pass the limit.
  void checkTotal(uint64_t needed) const;
  int64_t regionBytes() const { return regionBytes_; }
  /// Returns the regions and the recycled outputs to the system.
  void trim();

 private:
  struct Region {
    Block block;
    int64_t bytes = 0;                   // the most that was asked of it
    std::shared_ptr<std::byte> guarded;  // in place of the block, and exactly `bytes` long
  };

  void enlarge(size_t index, int64_t bytes, bool keepsContents);
  std::byte* reserveGuarded(size_t index, int64_t bytes, bool keepsContents);

  bool isGuarded_ = checksMemory();
  std::vector<Region> regions_;
  std::shared_ptr<BlockPool> outputs_ = std::make_shared<BlockPool>();
  int64_t regionBytes_ = 0;
  int64_t outputBytes_ = 0;
  int64_t spareBytes_ = 0;
  int64_t limit_ = kNoLimit;
};

}  // namespace vmx
