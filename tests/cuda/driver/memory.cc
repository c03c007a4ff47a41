#include "tests/cuda/driver/memory.h"

#include <algorithm>
#include <span>

#include "tests/cuda/driver/failure.h"

namespace standin {

uint64_t Memory::allocate(uint64_t size) {
  if (size == 0) throw Failure(Result::InvalidValue, "an allocation of 0 bytes");
  // calloc leaves pages untouched until they are used, and kUndefined is 0.
  void* bytes = size >> (kSlotBits - 2) == 0 ? std::calloc(2, size) : nullptr;
  if (bytes == nullptr) throw Failure(Result::OutOfMemory, "no room for {} bytes", size);
  allocations_.push_back({std::unique_ptr<uint8_t, Free>(static_cast<uint8_t*>(bytes)), size});
  bytesInUse_ += size;
  ++liveAllocations_;
  return startOf(allocations_.size() - 1);
}

void Memory::free(uint64_t address) {
  const uint64_t slot = slotOf(address);
  if (slot >= allocations_.size() || address != startOf(slot) || !allocations_[slot].bytes) {
    throw Failure(Result::InvalidValue, "{:#x} is not the start of a live allocation", address);
  }
  bytesInUse_ -= allocations_[slot].size;
  --liveAllocations_;
  allocations_[slot] = {};
}

uint8_t Memory::newLaunchMark() {
  if (launchMark_ == UINT8_MAX) {
    for (Allocation& allocation : allocations_) {
      if (!std::exchange(allocation.hasLaunchMarks, false)) continue;
      for (uint8_t& mark : std::span(allocation.bytes.get() + allocation.size, allocation.size)) {
        mark = std::min(mark, kDefined);
      }
    }
    launchMark_ = kDefined;
  }
  return ++launchMark_;
}

void Memory::refuse(uint64_t address, uint64_t size) const {
  const uint64_t slot = slotOf(address);
  if (slot >= allocations_.size()) throw Failure(Result::IllegalAddress, "{:#x} is not a device address", address);
  if (!allocations_[slot].bytes) throw Failure(Result::IllegalAddress, "use of freed memory at {:#x}", address);
  throw Failure(Result::IllegalAddress, "out of bounds: {} bytes at offset {} of an allocation of {}", size,
                static_cast<int64_t>(address - startOf(slot)), allocations_[slot].size);
}

}  // namespace standin
