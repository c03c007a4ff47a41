#include "tests/cuda/driver/shared_memory.h"

#include <bit>

#include "tests/cuda/driver/failure.h"

namespace standin {

void SharedMemory::reset(uint32_t size) {
  data_.resize(size);
  marks_.assign(size, kUndefined);
  shift_ = kWidestShift;
  cells_.assign((size >> shift_) + 1, {});
  now_ = blockSynced_ = 1;
  warpSynced_ = {};
}

bool SharedMemory::precedes(Use use, int thread) const {
  if (use.time < blockSynced_) return true;
  const int differing = (use.thread ^ thread) | use.spread;
  return differing == 0 || (differing < 32 && use.time < warpSynced_[thread / 32]);
}

void SharedMemory::join(Use& use, int thread) const {
  use.spread = precedes(use, thread) ? 0 : use.spread | (use.thread ^ thread);
  use.thread = thread;
  use.time = now_;
}

void SharedMemory::refine(uint32_t shift) {
  cells_.resize(cells_.size() << (shift_ - shift));
  for (size_t i = cells_.size(); i-- > 0;) cells_[i] = cells_[i >> (shift_ - shift)];
  shift_ = shift;
}

Bytes SharedMemory::at(uint32_t address, uint32_t size, int thread, Access access) {
  const uint32_t offset = address - kStart;
  if (uint64_t{offset} + size > data_.size()) {
    throw Failure(Result::IllegalAddress, "out of bounds: {} bytes at offset {} of {} bytes of shared memory", size,
                  static_cast<int32_t>(offset), data_.size());
  }
  if (size >> shift_ == 0) refine(std::countr_zero(size));
  auto race = [&](const char* what, Use use) {
    return Failure(Result::LaunchFailed, "race at offset {} of shared memory with a {} by thread {}{}", offset, what,
                   use.thread, use.spread != 0 ? " and others" : "");
  };
  for (uint32_t i = offset >> shift_; i < (offset + size) >> shift_; ++i) {
    Cell& cell = cells_[i];
    if (access != Access::CopyEnd) {
      if (cell.writtenBy == Access::CopyStart) throw race("cp.async not yet awaited", cell.write);
      const bool areAtomic = access == Access::Atomic && cell.writtenBy == Access::Atomic;
      if (!areAtomic && !precedes(cell.write, thread)) throw race("write", cell.write);
      if (access != Access::Read && !precedes(cell.read, thread)) throw race("read", cell.read);
    }
    join(access == Access::Read ? cell.read : cell.write, thread);
    if (access != Access::Read) cell.writtenBy = access;
  }
  return {&data_[offset], &marks_[offset]};
}

}  // namespace standin
