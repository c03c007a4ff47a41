#pragma once

#include <cstdint>
#include <cstdlib>
#include <memory>
#include <vector>

#include "tests/cuda/driver/races.h"

namespace standin {

// Each byte of memory has a mark. One above kDefined names the launch that wrote the byte.
inline constexpr uint8_t kUndefined = 0;
inline constexpr uint8_t kDefined = 1;

struct Bytes {
  uint8_t* data = nullptr;
  uint8_t* marks = nullptr;
};

/// Global memory. Its addresses are not canonical on x86-64, so a host that uses one crashes, and none is given twice.
class Memory {
 public:
  uint64_t allocate(uint64_t size);
  void free(uint64_t address);
  /// Throws unless all `size` bytes lie in one allocation.
  Bytes locate(uint64_t address, uint64_t size) {
    const uint64_t slot = slotOf(address);
    if (slot >= allocations_.size()) refuse(address, size);
    const Allocation& allocation = allocations_[slot];
    const uint64_t offset = address - startOf(slot);
    if (offset > allocation.size || size > allocation.size - offset) refuse(address, size);
    return {allocation.bytes.get() + offset, allocation.bytes.get() + allocation.size + offset};
  }
  /// The same for an access by the timeline's present actor. It also throws at a race.
  Bytes at(uint64_t address, uint64_t size, Access access) {
    const Bytes bytes = locate(address, size);
    Allocation& allocation = allocations_[slotOf(address)];
    allocation.hasLaunchMarks |= access != Access::Read;
    allocation.history.note(bytes.data - allocation.bytes.get(), size, access, timeline_);
    return bytes;
  }
  Timeline& timeline() { return timeline_; }
  static bool isDeviceAddress(uint64_t address) { return address >> kSpaceShift == 1; }

  /// A mark that no byte has.
  uint8_t newLaunchMark();
  uint64_t bytesInUse() const { return bytesInUse_; }
  int64_t liveAllocations() const { return liveAllocations_; }

  /// The bits of a generic address from here up tell its space.
  static constexpr int kSpaceShift = 60;

 private:
  static constexpr uint64_t kFirstAddress = uint64_t{1} << kSpaceShift;
  static constexpr int kSlotBits = 36;

  struct Free {
    void operator()(uint8_t* bytes) const { std::free(bytes); }
  };
  struct Allocation {
    std::unique_ptr<uint8_t, Free> bytes;  // the data and then the marks
    uint64_t size = 0;
    bool hasLaunchMarks = false;
    History history;
  };

  static uint64_t slotOf(uint64_t address) { return (address - kFirstAddress) >> kSlotBits; }
  /// In the middle of the slot, and no better aligned than the driver promises.
  static uint64_t startOf(uint64_t slot) {
    return kFirstAddress + (slot << kSlotBits) + (uint64_t{1} << (kSlotBits - 1)) + 256;
  }
  [[noreturn]] void refuse(uint64_t address, uint64_t size) const;

  std::vector<Allocation> allocations_;
  Timeline timeline_;
  uint64_t bytesInUse_ = 0;
  int64_t liveAllocations_ = 0;
  uint8_t launchMark_ = kDefined;
};

}  // namespace standin
