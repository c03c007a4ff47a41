#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "tests/cuda/driver/memory.h"

namespace standin {

/// A block's shared memory. Two accesses to a byte by different threads race, unless both read, both are atomic, or
/// a barrier of the block or of their common warp lies between them. Shuffles and votes order nothing.
class SharedMemory {
 public:
  /// The first address, so that 0 is none.
  static constexpr uint32_t kStart = 1024;

  /// For a new block.
  void reset(uint32_t size);
  Bytes at(uint32_t address, uint32_t size, int thread, Access access);
  void syncBlock() { blockSynced_ = ++now_; }
  void syncWarp(int warp) { warpSynced_[warp] = ++now_; }

 private:
  static constexpr uint32_t kWidestShift = 4;

  struct Use {
    uint32_t time = 0;
    uint16_t thread = 0;
    /// The bits in which the numbers of other threads that took part differ from `thread`.
    uint16_t spread = 0;
  };
  struct Cell {
    Use read;
    Use write;
    Access writtenBy = Access::Write;
  };

  bool precedes(Use use, int thread) const;
  void join(Use& use, int thread) const;
  void refine(uint32_t shift);

  std::vector<uint8_t> data_;
  std::vector<uint8_t> marks_;
  /// One for each 2^shift_ bytes, the narrowest access so far.
  std::vector<Cell> cells_;
  uint32_t shift_ = kWidestShift;
  uint32_t now_ = 0;
  uint32_t blockSynced_ = 0;
  std::array<uint32_t, 32> warpSynced_ = {};
};

}  // namespace standin
