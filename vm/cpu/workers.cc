// Each thread owns a contiguous share of a launch's items. When that is empty it steals from its next few neighbours.
// The caller alone goes on to look at every share, so no item depends on a worker: one that is asleep or has lost its
// core delays nobody unless it holds a chunk.
//
// Each worker sleeps on a word of its own, and is woken only if its share has items. The threads form a tree with the
// caller at its root, and each wakes its children before it starts on its own share.
//
// A share is one atomic word. A thread reads the launch only while it holds items that it has not reported as done, and
// the caller cannot start another launch until then; that is the whole protocol. So a worker knows nothing of its
// caller between launches, and may pass to another without being told.

#include "vm/cpu/workers.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <system_error>
#include <utility>

#include "format/blocked_signals.h"
#include "vm/cpu/host.h"
#include "vm/fork_guard.h"
#include "vm/lazy.h"
#include "vm/log.h"

namespace vmx {
namespace {

using namespace std::chrono_literals;

constexpr auto kSpinInRun = 2ms;
constexpr auto kSpinAfterRun = 200us;
constexpr auto kSpinBeforeYielding = 20us;

/// Spins until `isDone()`, or until `hasWaitedEnough(time)`. A long wait offers the core to other threads.
bool spinUntil(const auto& isDone, const auto& hasWaitedEnough) {
  const auto burst = [&] {
    for (int i = 0; i < 64; ++i) {
      if (isDone()) return true;
      pauseCore();
    }
    return false;
  };
  if (burst()) return true;
  const auto start = std::chrono::steady_clock::now();
  while (!burst()) {
    const auto waited = std::chrono::steady_clock::now() - start;
    if (hasWaitedEnough(waited)) return false;
    if (waited > kSpinBeforeYielding) std::this_thread::yield();
  }
  return true;
}

void futex(std::atomic<uint32_t>& word, int operation, uint32_t value) {
  syscall(SYS_futex, &word, operation, value, nullptr, nullptr, 0);
}

}  // namespace

// The waker clears the word, so that launches do not pay for a system call each while the worker is still getting up.
void Seat::wake() {
  if (isAsleep.exchange(0) != 0) futex(isAsleep, FUTEX_WAKE_PRIVATE, 1);
}

void Seat::wakeIfNeeded() {
  if (isAsleep.load() != 0 && !share.isEmpty()) wake();
}

void Seat::wakeChildren() const {
  if (children[0].load(std::memory_order_relaxed) == nullptr) return;
  // Pairs with the store before a worker sleeps: either the child sees its share, or this sees that it sleeps.
  std::atomic_thread_fence(std::memory_order_seq_cst);
  for (const std::atomic<Seat*>& entry : children) {
    if (Seat* child = entry.load(std::memory_order_acquire)) child->wakeIfNeeded();
  }
}

Job::Job() : seats_{&own_} {}

void Job::arrange() {
  for (size_t place = 0; place < seats_.size(); ++place) {
    Seat& seat = *seats_[place];
    seat.job = this;
    seat.place = place;
    for (size_t k = 0; k < Seat::kFanOut; ++k) {
      const size_t child = place * Seat::kFanOut + 1 + k;
      seat.children[k].store(child < seats_.size() ? seats_[child] : nullptr, std::memory_order_release);
    }
  }
}

Fault Job::run(const Launch& launch, int64_t nanoseconds) {
  const int64_t grain = (launch.work >> 31) + 1;
  const int64_t units = (launch.work - 1) / grain + 1;
  const int64_t worthwhile = std::max<int64_t>(nanoseconds / ThreadPool::kMinShareNanoseconds, 1);
  const int64_t threads = ThreadPool::threadsFor(units, nanoseconds, std::ssize(seats_));
  const int64_t minChunk = threads == 1 ? units : std::max({int64_t{1}, units / worthwhile, units / threads / 64});

  launch_ = launch;
  grain_ = grain;
  threads_ = threads;
  unfinished_.store(units, std::memory_order_relaxed);
  // From the last, so that a thread which sees its share also sees those of its children.
  for (int64_t thread = threads - 1; thread >= 0; --thread) {
    const UnitRange range{static_cast<uint32_t>(units * thread / threads),
                          static_cast<uint32_t>(units * (thread + 1) / threads)};
    seats_[thread]->share.minChunk.store(static_cast<uint32_t>(minChunk), std::memory_order_relaxed);
    seats_[thread]->share.left.store(range, std::memory_order_release);
  }
  own_.wakeChildren();
  stealAndReport(0, drain(0, 0));
  finish();
  return fault_.number == 0 ? Fault{} : std::exchange(fault_, {});
}

void Job::help(Seat& seat) {
  seat.wakeChildren();
  const UnitRange first = seat.share.claim(true);
  if (first.size() == 0) return;
  Job& job = *seat.job;
  const size_t self = seat.place;
  const int64_t done = job.perform(first, self);
  job.stealAndReport(self, done + job.drain(self, self));
}

int64_t Job::perform(UnitRange chunk, size_t self) {
  const int64_t begin = chunk.begin * grain_;
  const auto end = static_cast<int64_t>(std::min<uint64_t>(uint64_t{chunk.end} * grain_, launch_.work));
  Fault fault;
  fault.number = launch_.kernel(launch_.arguments, begin, end, launch_.scratch + self * launch_.scratchStride,
                                fault.values.data());
  if (fault.number != 0) {
    const std::scoped_lock lock(faultMutex_);
    if (fault_.number == 0 || begin < faultItem_) {
      fault_ = fault;
      faultItem_ = begin;
    }
  }
  return chunk.size();
}

int64_t Job::drain(size_t owner, size_t self) {
  int64_t done = 0;
  for (UnitRange chunk; (chunk = seats_[owner]->share.claim(owner == self)).size() != 0;) done += perform(chunk, self);
  return done;
}

void Job::stealAndReport(size_t self, int64_t done) {
  done += stealFromNeighbours(self, threads_, [&](size_t victim) {
    if (self != 0) seats_[victim]->wakeIfNeeded();  // its parent may have lost its core
    return drain(victim, self);
  });
  unfinished_.fetch_sub(done, std::memory_order_release);
}

// The caller's wait. It first takes what is left in the shares that it may not have reached.
void Job::finish() {
  const auto isDone = [&] { return unfinished_.load(std::memory_order_acquire) == 0; };
  for (size_t owner = kMaxEmptyShares + 1; owner < threads_ && !isDone(); ++owner) {
    if (const int64_t done = drain(owner, 0)) unfinished_.fetch_sub(done, std::memory_order_release);
  }
  spinUntil(isDone, [](auto) { return false; });
}

std::shared_ptr<Workers> Workers::ofProcess() {
  static constinit std::mutex mutex;
  static constinit Lazy<std::weak_ptr<Workers>> current;
  const ForkSafeLock lock(mutex);
  std::shared_ptr<Workers> workers = current.get().lock();
  if (workers != nullptr && !workers->wasForked()) return workers;
  workers = std::shared_ptr<Workers>(new Workers, [](Workers* ended) {
    if (!ended->wasForked()) delete ended;
  });
  current.get() = workers;
  return workers;
}

Workers::Workers() : generation_(forkGeneration()), cores_(availableThreads()) {}

Workers::~Workers() {
  isStopping_ = true;
  for (Seat& seat : seats_) seat.wake();
  for (std::thread& thread : threads_) thread.join();
}

bool Workers::wasForked() const { return generation_ != forkGeneration(); }

uint64_t Workers::adjust(Job& job, int threads, bool isNewCaller) {
  std::vector<Seat*>& seats = job.seats();
  seats.reserve(threads);
  std::unique_lock lock(mutex_);
  const size_t all = std::max<size_t>(cores_, threads);
  const size_t fair = std::clamp<size_t>(all / (callers_ + (isNewCaller ? 1 : 0)), 1, threads);
  const bool couldStart = canStart_;
  while (seats.size() < fair && (!free_.empty() || (threads_.size() + 1 < all && startWorker()))) {
    seats.push_back(free_.back());
    seats.back()->isLent.store(true, std::memory_order_relaxed);
    free_.pop_back();
  }
  if (isNewCaller) ++callers_;
  if (isNewCaller || seats.size() > fair) ++epoch_;
  takeBack(job, fair);
  job.arrange();
  const uint64_t now = epoch_;
  const bool hasFailed = couldStart && !canStart_;
  lock.unlock();
  if (hasFailed) log(LogLevel::Warning, "only {} of {} threads started", seats.size(), fair);
  return now;
}

void Workers::leave(Job& job) {
  const std::scoped_lock lock(mutex_);
  takeBack(job, 1);
  --callers_;
  ++epoch_;
}

bool Workers::startWorker() {
  if (!canStart_) return false;
  const BlockedSignals blocked;  // the application's signals are for the application's threads
  Seat& seat = seats_.emplace_back();
  free_.reserve(seats_.size());
  try {
    threads_.emplace_back([this, &seat] { serve(seat); });
    free_.push_back(&seat);
  } catch (const std::system_error&) {
    canStart_ = false;
  }
  return canStart_;
}

void Workers::takeBack(Job& job, size_t kept) {
  for (std::vector<Seat*>& seats = job.seats(); seats.size() > kept; seats.pop_back()) {
    seats.back()->isLent.store(false, std::memory_order_relaxed);
    free_.push_back(seats.back());
  }
}

void Workers::serve(Seat& seat) const {
  pthread_setname_np(pthread_self(), "vmx-worker");
  const auto isCalled = [&] { return !seat.share.isEmpty() || isStopping_.load(); };
  const auto isIdle = [&](auto waited) {
    return waited > (seat.isLent.load(std::memory_order_relaxed) ? kSpinInRun : kSpinAfterRun);
  };
  while (!isStopping_.load()) {
    if (spinUntil(isCalled, isIdle)) {
      Job::help(seat);
      continue;
    }
    seat.isAsleep = 1;
    if (!isCalled()) futex(seat.isAsleep, FUTEX_WAIT_PRIVATE, 1);
    seat.isAsleep = 0;
    seat.wakeChildren();  // even if its own share has been stolen meanwhile
  }
}

}  // namespace vmx
