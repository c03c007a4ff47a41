#pragma once

#include <bit>
#include <cstdint>
#include <vector>

#include "tests/cuda/driver/kernel.h"
#include "tests/cuda/driver/shared_memory.h"

namespace standin {

inline constexpr int kLanes = 32;
/// A bit for each lane.
using Mask = uint32_t;
inline constexpr Mask kAllLanes = ~Mask{0};
/// A value of any type lies in the low bits; an integer is extended by its type.
using Lanes = std::array<uint64_t, kLanes>;

inline bool has(Mask mask, int lane) { return (mask >> lane & 1) != 0; }

inline uint64_t extended(uint64_t value, Type type) {
  const int unused = 64 - type.bits;
  return type.kind == 's' ? static_cast<int64_t>(value << unused) >> unused : value << unused >> unused;
}

/// What the warps of a block share.
struct Block {
  Memory& global;
  uint8_t launchMark;
  uint32_t localBytes;
  SharedMemory shared;
  std::vector<uint8_t> local;
  std::vector<uint8_t> localMarks;
  Statistics statistics;
};

/// Values that come from memory or registers that nothing wrote are *undefined*, and so is what is computed from them.
/// They may be moved about, but not decide a branch, be an address or reach the host.
struct Warp {
  /// Lanes that are at one instruction.
  struct Path {
    uint32_t next;
    Mask lanes;
    bool waits = false;
  };
  struct Copy {
    uint32_t address;
    uint8_t size;
    uint8_t lane;
    uint32_t group;
  };

  Block* block = nullptr;
  int number = 0;
  Lanes* values = nullptr;
  std::vector<Mask> undefined;
  std::vector<Path> paths;
  Mask alive = 0;
  /// The lanes that run the present instruction.
  Mask active = 0;
  /// The one that a fault is reported for.
  int lane = 0;
  std::vector<Copy> copies;
  std::array<uint32_t, kLanes> committedGroups = {};

  int thread() const { return number * kLanes + lane; }
  /// Sets the active lanes.
  void write(Register target, const Lanes& lanes, Mask undefinedLanes);
  Mask truthOf(Register predicate) const;
  /// Throws if an active lane of `source`, which serves as `use`, is undefined.
  void requireDefined(Register source, const char* use);

  template <typename Body>
  void forEachLane(const Body& body) {
    for (Mask rest = active; rest != 0; rest &= rest - 1) body(lane = std::countr_zero(rest));
  }
  /// The bytes that `lane` accesses, which must be aligned to their size.
  Bytes reach(Space space, uint64_t address, uint32_t size, Access access);
};

}  // namespace standin
