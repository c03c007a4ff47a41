#include "vm/cuda/loans.h"

#include <algorithm>
#include <bit>
#include <map>

#include "format/layout.h"
#include "vm/lazy.h"

namespace vmx::cuda {
namespace {

struct LoanRegistry {
  struct Entry {
    size_t size = 0;
    std::weak_ptr<Loan> loan;
  };

  std::mutex mutex;
  std::map<Address, Entry, std::greater<>> byStart;
};

constinit Lazy<LoanRegistry> loans;

}  // namespace

std::shared_ptr<Loan> Loan::make(std::unique_ptr<TrackedBlock> memory, std::weak_ptr<DevicePool> pool) {
  const std::shared_ptr<Loan> loan(new Loan(std::move(memory), std::move(pool)));
  const ForkSafeLock lock(loans.get().mutex);
  loans.get().byStart[addressOf(loan->data())] = {loan->memory_->block.size(), loan};
  return loan;
}

std::shared_ptr<Loan> Loan::at(const void* address) {
  const ForkSafeLock lock(loans.get().mutex);
  const auto found = loans.get().byStart.lower_bound(addressOf(address));
  if (found == loans.get().byStart.end() || addressOf(address) - found->first >= found->second.size) return nullptr;
  return found->second.loan.lock();
}

Loan::~Loan() {
  {
    const ForkSafeLock lock(loans.get().mutex);
    loans.get().byStart.erase(addressOf(data()));
  }
  if (const std::shared_ptr<DevicePool> lender = pool_.lock()) lender->give(std::move(memory_));
}

std::shared_ptr<Loan> DevicePool::take(size_t bytes, const StreamView& stream) {
  // Four sizes to an octave, so that an output that grows a little from run to run finds its block again.
  const size_t size = roundUp(std::max<size_t>(bytes, 1), std::max<size_t>(std::bit_floor(bytes) / 4, 512));
  std::unique_ptr<TrackedBlock> memory = takeIdle(bytes, 2 * size, stream);
  if (memory == nullptr) memory = std::make_unique<TrackedBlock>(DeviceBlock(device_, bytes, size));
  memory->uses.beforeWriting(device_, stream);
  memory->uses.clear();
  return Loan::make(std::move(memory), weak_from_this());
}

std::unique_ptr<TrackedBlock> DevicePool::takeIdle(size_t least, size_t most, const StreamView& stream) {
  const auto fits = [&](const auto& idle) { return idle->block.size() >= least && idle->block.size() <= most; };
  const auto serves = [&](const auto& idle) { return fits(idle) && idle->uses.canBeFollowedBy(stream); };
  const ForkSafeLock lock(mutex_);
  if (std::ranges::none_of(idle_, serves)) {
    if (stream.isCapturing || std::ranges::count_if(idle_, fits) < kBlocksForOneWait) return nullptr;
    driver().awaitContext();
    for (const auto& idle : idle_) idle->uses.clear();
  }
  // Among equals the lowest address, so that like runs get like addresses and their graph needs no update.
  const auto best = std::ranges::min_element(
      idle_, {}, [&](const auto& idle) { return std::tuple(!serves(idle), idle->block.size(), idle->block.data()); });
  std::unique_ptr<TrackedBlock> memory = std::move(*best);
  idle_.erase(best);
  idleBytes_ -= memory->block.size();
  return memory;
}

void DevicePool::give(std::unique_ptr<TrackedBlock> memory) {
  const ForkSafeLock lock(mutex_);
  idleBytes_ += memory->block.size();
  idle_.push_back(std::move(memory));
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
    idleBytes_ -= idle_.front()->block.size();
    idle_.erase(idle_.begin());
  }
}

void DevicePool::clear() {
  const ForkSafeLock lock(mutex_);
  idle_.clear();
  idleBytes_ = 0;
}

}  // namespace vmx::cuda
