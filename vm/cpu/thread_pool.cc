// Each thread owns a contiguous share of a launch's items. When that is empty it steals from its next few neighbours.
// The caller alone goes on to look at every share, so no item depends on a worker: one that is asleep or has lost its
// core delays nobody unless it holds a chunk.
//
// Each worker sleeps on a word of its own, and is woken only if its share has items. The threads form a tree with the
// caller at its root, and each wakes its children before it starts on its own share.
//
// A share is one atomic word. A thread reads the launch only while it holds items that it has not reported as done, and
// the caller cannot start another launch until then; that is the whole protocol.

#include "vm/cpu/thread_pool.h"

#include <immintrin.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <mutex>
#include <system_error>
#include <thread>
#include <tuple>
#include <utility>
#include <vector>

#include "format/blocked_signals.h"
#include "vm/cpu/share.h"
#include "vm/fork_guard.h"
#include "vm/log.h"

namespace vmx {
namespace {

using namespace std::chrono_literals;

constexpr auto kSpinInRun = 2ms;
constexpr auto kSpinAfterRun = 200us;
constexpr auto kSpinBeforeYielding = 20us;
/// The children of a thread. Each sleeping one costs it a system call, and each level of the tree a wake-up's latency.
constexpr size_t kWakeFanOut = 4;

/// Spins until `isDone()`, or until `hasWaitedEnough(time)`. A long wait offers the core to other threads.
bool spinUntil(const auto& isDone, const auto& hasWaitedEnough) {
  const auto burst = [&] {
    for (int i = 0; i < 64; ++i) {
      if (isDone()) return true;
      _mm_pause();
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

class ThreadPool::Team {
 public:
  explicit Team(int threads) : shares_(threads), sleepers_(threads) {}
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;

  ~Team() {
    isStopping_ = true;
    for (size_t worker = 1; worker < shares_.size(); ++worker) wake(worker);
    for (std::thread& worker : workers_) worker.join();
  }

  void start() {
    const BlockedSignals blocked;  // the application's signals are for the application's threads
    try {
      for (size_t self = 1; self < shares_.size(); ++self) workers_.emplace_back([this, self] { serve(self); });
    } catch (const std::system_error& error) {
      log(LogLevel::Warning, "only {} of {} threads started: {}", workers_.size() + 1, shares_.size(), error.what());
    }
  }

  bool wasForked() const { return generation_ != forkGeneration(); }
  void setBusy(bool isBusy) { isBusy_.store(isBusy, std::memory_order_relaxed); }

  Fault run(const Launch& launch, int64_t nanoseconds) {
    const int64_t grain = (launch.work >> 31) + 1;
    const int64_t units = (launch.work - 1) / grain + 1;
    const int64_t worthwhile = std::max<int64_t>(nanoseconds / kMinShareNanoseconds, 1);
    const int64_t threads = threadsFor(units, nanoseconds, std::ssize(workers_) + 1);
    const int64_t minChunk = std::max({int64_t{1}, units / worthwhile, units / threads / 64});

    job_ = {launch, grain, static_cast<size_t>(threads)};
    unfinished_.store(units, std::memory_order_relaxed);
    // From the last, so that a thread which sees its share also sees those of its children.
    for (int64_t thread = threads - 1; thread >= 0; --thread) {
      const UnitRange range{static_cast<uint32_t>(units * thread / threads),
                            static_cast<uint32_t>(units * (thread + 1) / threads)};
      shares_[thread].minChunk.store(static_cast<uint32_t>(minChunk), std::memory_order_relaxed);
      shares_[thread].left.store(range, std::memory_order_release);
    }
    work(0);
    finish();
    return fault_.number == 0 ? Fault{} : std::exchange(fault_, {});
  }

 private:
  struct Job {
    Launch launch;
    int64_t grain = 1;
    size_t threads = 0;
  };

  /// On a line of its own, which stays in every cache for as long as the worker spins.
  struct alignas(kCacheLine) Sleeper {
    std::atomic<uint32_t> isAsleep = 0;
  };

  void serve(size_t self) {
    pthread_setname_np(pthread_self(), "vmx-worker");
    const auto isCalled = [&] { return !shares_[self].isEmpty() || isStopping_.load(); };
    const auto isIdle = [&](auto waited) {
      return waited > (isBusy_.load(std::memory_order_relaxed) ? kSpinInRun : kSpinAfterRun);
    };
    while (!isStopping_.load()) {
      if (spinUntil(isCalled, isIdle)) {
        work(self);
      } else {
        sleep(self, isCalled);
        wakeChildren(self);  // even if its own share has been stolen meanwhile
      }
    }
  }

  void sleep(size_t self, const auto& isCalled) {
    sleepers_[self].isAsleep = 1;
    if (!isCalled()) futex(sleepers_[self].isAsleep, FUTEX_WAIT_PRIVATE, 1);
    sleepers_[self].isAsleep = 0;
  }

  // The waker clears the word, so that launches do not pay for a system call each while the worker is still getting up.
  void wake(size_t worker) {
    if (sleepers_[worker].isAsleep.exchange(0) != 0) futex(sleepers_[worker].isAsleep, FUTEX_WAKE_PRIVATE, 1);
  }

  void wakeIfNeeded(size_t worker) {
    if (sleepers_[worker].isAsleep.load() != 0 && !shares_[worker].isEmpty()) wake(worker);
  }

  void wakeChildren(size_t self) {
    const size_t first = self * kWakeFanOut + 1;
    if (first >= shares_.size()) return;
    // Pairs with the store in sleep(): either the child sees its share, or this sees that it sleeps.
    std::atomic_thread_fence(std::memory_order_seq_cst);
    for (size_t child = first; child < std::min(first + kWakeFanOut, shares_.size()); ++child) wakeIfNeeded(child);
  }

  void work(size_t self) {
    wakeChildren(self);
    int64_t done = drain(self, self);
    if (done == 0 && self != 0) return;
    done += stealFromNeighbours(self, job_.threads, [&](size_t victim) {
      if (self != 0) wakeIfNeeded(victim);  // its parent may have lost its core
      return drain(victim, self);
    });
    unfinished_.fetch_sub(done, std::memory_order_release);
  }

  /// The caller's wait. It first takes what is left in the shares that work() may not have reached.
  void finish() {
    const auto isDone = [&] { return unfinished_.load(std::memory_order_acquire) == 0; };
    for (size_t owner = kMaxEmptyShares + 1; owner < job_.threads && !isDone(); ++owner) {
      if (const int64_t done = drain(owner, 0)) unfinished_.fetch_sub(done, std::memory_order_release);
    }
    spinUntil(isDone, [](auto) { return false; });
  }

  int64_t drain(size_t owner, size_t self) {
    int64_t done = 0;
    for (UnitRange chunk; (chunk = shares_[owner].claim(owner == self)).size() != 0; done += chunk.size()) {
      const Launch& launch = job_.launch;
      const int64_t begin = chunk.begin * job_.grain;
      const auto end = static_cast<int64_t>(std::min<uint64_t>(uint64_t{chunk.end} * job_.grain, launch.work));
      Fault fault;
      fault.number = launch.kernel(launch.arguments, begin, end, launch.scratch + self * launch.scratchStride,
                                   fault.values.data());
      if (fault.number != 0) record(fault, begin);
    }
    return done;
  }

  void record(const Fault& fault, int64_t item) {
    const std::scoped_lock lock(faultMutex_);
    if (fault_.number != 0 && faultItem_ < item) return;
    fault_ = fault;
    faultItem_ = item;
  }

  // Grouped by who writes them, and when.
  alignas(kCacheLine) Job job_;
  alignas(kCacheLine) std::atomic<int64_t> unfinished_ = 0;
  alignas(kCacheLine) std::atomic<bool> isBusy_ = false;
  std::atomic<bool> isStopping_ = false;
  int generation_ = forkGeneration();
  std::vector<Share> shares_;
  std::vector<Sleeper> sleepers_;
  std::vector<std::thread> workers_;
  std::mutex faultMutex_;
  Fault fault_;
  int64_t faultItem_ = 0;
};

ThreadPool::ThreadPool(int threads) : threads_(threads) {}

ThreadPool::~ThreadPool() { disband(); }

void ThreadPool::resize(int threads) {
  if (threads != threads_) disband();
  threads_ = threads;
}

Fault ThreadPool::run(const Launch& launch, int64_t nanoseconds) {
  if (team_ == nullptr || team_->wasForked()) {
    disband();
    team_ = std::make_unique<Team>(threads_);
    team_->start();
  }
  if (!std::exchange(isBusy_, true)) team_->setBusy(true);
  return team_->run(launch, nanoseconds);
}

void ThreadPool::letWorkersSleep() {
  isBusy_ = false;
  team_->setBusy(false);
}

void ThreadPool::disband() {
  isBusy_ = false;
  // A forked child has none of the workers, so it can neither join them nor destroy their handles.
  if (team_ != nullptr && team_->wasForked()) std::ignore = team_.release();
  team_.reset();
}

}  // namespace vmx
