// Each thread owns a contiguous share of a launch's items and takes it from the front, three quarters of what is left
// at a time. A thread whose share is empty steals from the back of the others. The caller waits for the items and not
// for the workers, so a worker that is asleep or has lost its core delays nobody unless it holds a chunk.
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
#include <climits>
#include <mutex>
#include <system_error>
#include <thread>
#include <tuple>
#include <utility>
#include <vector>

#include "format/blocked_signals.h"
#include "vm/fork_guard.h"
#include "vm/log.h"

namespace vmx {
namespace {

using namespace std::chrono_literals;

constexpr auto kSpinInRun = 2ms;
constexpr auto kSpinAfterRun = 200us;
constexpr auto kSpinBeforeYielding = 20us;
constexpr size_t kCacheLine = 64;

/// Units of work, each of `grain` items, so that both ends fit one word.
struct alignas(8) Range {
  uint32_t begin = 0;
  uint32_t end = 0;

  uint32_t size() const { return end - begin; }
};

struct alignas(2 * kCacheLine) Share {
  std::atomic<Range> left;
  std::atomic<uint32_t> minChunk = 1;

  bool isEmpty() const { return left.load().size() == 0; }

  Range claim(bool isOwner) {
    Range range = left.load(std::memory_order_relaxed);
    while (range.size() != 0) {
      uint32_t spared = range.size() / (isOwner ? 4 : 2);
      if (spared < minChunk.load(std::memory_order_relaxed)) spared = 0;
      const uint32_t cut = isOwner ? range.end - spared : range.begin + spared;
      const Range front{range.begin, cut};
      const Range back{cut, range.end};
      if (left.compare_exchange_weak(range, isOwner ? back : front)) return isOwner ? front : back;
    }
    return {};
  }
};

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
  explicit Team(int threads) : shares_(threads) {}
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;

  ~Team() {
    isStopping_ = true;
    wakeAll();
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
    for (int64_t thread = threads - 1; thread >= 0; --thread) {
      const Range range{static_cast<uint32_t>(units * thread / threads),
                        static_cast<uint32_t>(units * (thread + 1) / threads)};
      shares_[thread].minChunk.store(static_cast<uint32_t>(minChunk), std::memory_order_relaxed);
      shares_[thread].left.store(range, std::memory_order_release);
    }
    // Pairs with the increment in sleep(): either the worker sees its share, or this sees the worker.
    if (sleepers_.fetch_add(0) != 0) wakeAll();

    work(0);
    spinUntil([&] { return unfinished_.load(std::memory_order_acquire) == 0; }, [](auto) { return false; });
    return fault_.number == 0 ? Fault{} : std::exchange(fault_, {});
  }

 private:
  struct Job {
    Launch launch;
    int64_t grain = 1;
    size_t threads = 0;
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
        sleep(isCalled);
      }
    }
  }

  void sleep(const auto& isCalled) {
    const uint32_t seen = wakeups_.load();
    ++sleepers_;
    if (!isCalled()) futex(wakeups_, FUTEX_WAIT_PRIVATE, seen);
  }

  // The count is cleared here and not by the sleepers, so that launches do not pay for a system call each while the
  // workers are still getting up.
  void wakeAll() {
    sleepers_ = 0;
    ++wakeups_;
    futex(wakeups_, FUTEX_WAKE_PRIVATE, INT_MAX);
  }

  void work(size_t self) {
    int64_t done = drain(self, self);
    if (done == 0 && self != 0) return;
    for (size_t step = 1; step < job_.threads; ++step) done += drain((self + step) % job_.threads, self);
    unfinished_.fetch_sub(done, std::memory_order_release);
  }

  int64_t drain(size_t owner, size_t self) {
    int64_t done = 0;
    for (Range chunk; (chunk = shares_[owner].claim(owner == self)).size() != 0; done += chunk.size()) {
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
  alignas(kCacheLine) std::atomic<uint32_t> sleepers_ = 0;
  std::atomic<uint32_t> wakeups_ = 0;
  alignas(kCacheLine) std::atomic<bool> isBusy_ = false;
  std::atomic<bool> isStopping_ = false;
  int generation_ = forkGeneration();
  std::vector<Share> shares_;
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
