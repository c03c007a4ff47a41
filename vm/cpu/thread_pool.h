#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "format/kernel_abi.h"

namespace vmx {

struct Launch {
  KernelFunction kernel = nullptr;
  const int64_t* arguments = nullptr;
  int64_t work = 0;
  std::byte* scratch = nullptr;  // thread t has its own at scratch + t * scratchStride
  int64_t scratchStride = 0;
};

/// What a kernel returned; `number` is 0 if it succeeded.
struct Fault {
  int32_t number = 0;
  std::array<int64_t, kMaxFaultValues> values = {};
};

class Job;
class Workers;

/// Spreads the work items of a launch over the calling thread and some of the process's workers, which all pools share.
/// One thread uses a pool at a time.
class ThreadPool {
 public:
  /// The least work, in estimated nanoseconds, that is worth handing to a thread.
  static constexpr int64_t kMinShareNanoseconds = 2000;

  /// How many of `threads` a launch gets: each needs an item, and a share that is worth handing over.
  static constexpr int64_t threadsFor(int64_t items, int64_t nanoseconds, int64_t threads) {
    return nanoseconds < 2 * kMinShareNanoseconds ? 1 : std::min({threads, items, nanoseconds / kMinShareNanoseconds});
  }

  /// `threads` counts the caller. A launch gets fewer while other pools need workers too.
  explicit ThreadPool(int threads);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int threads() const { return threads_; }
  void resize(int threads);

  /// Returns when every item is done, with the fault of the lowest items that had one. `nanoseconds` estimates the time
  /// that one thread would take. From now on the pool keeps its workers, which spin between launches.
  Fault run(const Launch& launch, int64_t nanoseconds);

  /// Says that no launch is about to follow, so that the workers serve others or soon sleep.
  void rest() {
    if (isBusy_) giveBackWorkers();
  }

 private:
  void giveBackWorkers();

  int threads_;
  bool isBusy_ = false;
  uint64_t epoch_ = 0;
  std::shared_ptr<Workers> workers_;
  std::unique_ptr<Job> job_;
};

}  // namespace vmx
