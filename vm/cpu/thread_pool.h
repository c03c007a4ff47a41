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

/// Spreads the work items of a launch over the calling thread and workers, which start at the first launch, and again
/// in a forked child. One thread uses a pool at a time.
class ThreadPool {
 public:
  /// The least work, in estimated nanoseconds, that is worth handing to a thread.
  static constexpr int64_t kMinShareNanoseconds = 2000;

  /// How many of `threads` a launch gets: each needs an item, and a share that is worth handing over.
  static constexpr int64_t threadsFor(int64_t items, int64_t nanoseconds, int64_t threads) {
    return nanoseconds < 2 * kMinShareNanoseconds ? 1 : std::min({threads, items, nanoseconds / kMinShareNanoseconds});
  }

  /// `threads` counts the caller.
  explicit ThreadPool(int threads);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int threads() const { return threads_; }
  void resize(int threads);

  /// Returns when every item is done, with the fault of the lowest items that had one. `nanoseconds` estimates the time
  /// that one thread would take. From now on the workers spin between launches.
  Fault run(const Launch& launch, int64_t nanoseconds);

  /// Says that no launch is about to follow, so that the workers soon sleep.
  void rest() {
    if (isBusy_) letWorkersSleep();
  }

 private:
  class Team;

  void letWorkersSleep();
  void disband();

  int threads_;
  bool isBusy_ = false;
  std::unique_ptr<Team> team_;
};

}  // namespace vmx
