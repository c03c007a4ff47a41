#include "vm/cuda/memory.h"

#include <algorithm>
#include <bit>

#include "format/error.h"
#include "format/layout.h"
#include "vm/fork_guard.h"

namespace vmx::cuda {

DeviceBlock::DeviceBlock(const Device& device, size_t bytes, size_t wished) : size_(std::max<size_t>(bytes, 1)) {
  Address address = 0;
  int result = wished > size_ ? driver().allocate.call(&address, wished) : kOutOfMemory;
  if (result == 0) size_ = wished;
  if (result == kOutOfMemory) result = driver().allocate.call(&address, size_);
  if (result == kOutOfMemory) {
    size_t available = 0;
    size_t total = 0;
    driver().getMemoryInfo(&available, &total);
    throw UserError(ErrorKind::OutOfMemory,
                    "CUDA device {} is out of memory: {} bytes are needed, and {} of its {} are free", device.ordinal,
                    bytes, available, total);
  }
  if (result != 0) failDriver(driver().allocate.symbol, result);
  data_ = Owned<std::byte*>(reinterpret_cast<std::byte*>(address), {device.context});
}

struct DevicePool::Loan {
  ~Loan() {
    const std::shared_ptr<DevicePool> lender = pool.lock();
    if (lender) lender->give(std::move(block));
  }

  DeviceBlock block;
  std::weak_ptr<DevicePool> pool;
};

std::shared_ptr<std::byte> DevicePool::take(size_t bytes) {
  // Four sizes to an octave, so that an output that grows a little from run to run finds its block again.
  const size_t size = roundUp(std::max<size_t>(bytes, 1), std::max<size_t>(std::bit_floor(bytes) / 4, 512));
  const auto loan = std::make_shared<Loan>();
  {
    const ForkSafeLock lock(mutex_);
    // Among equals the lowest address, so that like runs get like addresses and their graph needs no update.
    const auto misfit = [&](const DeviceBlock& idle) { return std::pair(idle.size() - bytes, idle.data()); };
    const auto best = std::ranges::min_element(idle_, {}, misfit);
    if (best != idle_.end() && best->size() >= bytes && best->size() <= 2 * size) {
      idleBytes_ -= best->size();
      loan->block = std::move(*best);
      idle_.erase(best);
    }
  }
  if (loan->block.data() == nullptr) loan->block = DeviceBlock(device_, bytes, size);
  loan->pool = weak_from_this();
  return {loan, loan->block.data()};
}

void DevicePool::give(DeviceBlock block) {
  const ForkSafeLock lock(mutex_);
  idleBytes_ += block.size();
  idle_.push_back(std::move(block));
  shrink();
}

void DevicePool::hold(bool isHeld) {
  const ForkSafeLock lock(mutex_);
  isHeld_ = isHeld;
  shrink();
}

// One block stays whatever its size, or a large output would be allocated in every run.
void DevicePool::shrink() {
  while (!isHeld_ && idle_.size() > 1 && (idle_.size() > kMaxBlocks || idleBytes_ > kMaxBytes)) {
    idleBytes_ -= idle_.front().size();
    idle_.erase(idle_.begin());
  }
}

void DevicePool::clear() {
  const ForkSafeLock lock(mutex_);
  idle_.clear();
  idleBytes_ = 0;
}

}  // namespace vmx::cuda
