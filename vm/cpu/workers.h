#pragma once

#include <array>
#include <atomic>
#include <deque>
#include <memory>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

#include "vm/cpu/share.h"
#include "vm/cpu/thread_pool.h"

namespace vmx {

class Job;

/// A thread's place in a launch.
struct Seat {
  /// Each sleeping child costs a thread a system call, and each level of the tree a wake-up's latency.
  static constexpr size_t kFanOut = 4;

  void wake();
  void wakeIfNeeded();
  void wakeChildren() const;

  Share share;
  // These two may be read by a thread that holds items of the launch.
  Job* job = nullptr;
  size_t place = 0;
  // On a line of their own, which stays in every cache for as long as the worker spins.
  alignas(kCacheLine) std::atomic<uint32_t> isAsleep = 0;
  std::atomic<bool> isLent = false;
  std::array<std::atomic<Seat*>, kFanOut> children = {};
};

/// The launches of one caller, on its own thread and the workers that it has borrowed.
class Job {
 public:
  Job();

  /// The caller's own comes first.
  std::vector<Seat*>& seats() { return seats_; }
  /// After the seats have changed.
  void arrange();
  Fault run(const Launch& launch, int64_t nanoseconds);
  /// What a worker does when its share has items.
  static void help(Seat& seat);

 private:
  int64_t perform(UnitRange chunk, size_t self);
  int64_t drain(size_t owner, size_t self);
  void stealAndReport(size_t self, int64_t done);
  void finish();

  // Grouped by who writes them, and when.
  alignas(kCacheLine) Launch launch_;
  int64_t grain_ = 1;
  size_t threads_ = 0;
  std::vector<Seat*> seats_;
  alignas(kCacheLine) std::atomic<int64_t> unfinished_ = 0;
  Seat own_;
  std::mutex faultMutex_;
  Fault fault_;
  int64_t faultItem_ = 0;
};

/// The worker threads of the process. They are shared out evenly among the callers that are in a run, and end when the
/// last pool that has used them does.
class Workers {
 public:
  /// A forked child gets new ones.
  static std::shared_ptr<Workers> ofProcess();

  Workers();
  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;
  ~Workers();

  /// If so, no other member may be used, nor the destructor: the threads are not there, and the lock may be held.
  bool wasForked() const;
  /// Changes whenever a caller's fair share may have.
  uint64_t epoch() const { return epoch_.load(std::memory_order_relaxed); }
  /// Lends or takes back workers until the job has its share of at most `threads`, or as near as is free. Returns the
  /// epoch.
  uint64_t adjust(Job& job, int threads, bool isNewCaller);
  /// Takes all back from a caller whose run has ended.
  void leave(Job& job);

 private:
  bool startWorker();
  void takeBack(Job& job, size_t kept);
  void serve(Seat& seat) const;

  const int generation_;
  const size_t cores_;
  std::atomic<bool> isStopping_ = false;
  alignas(kCacheLine) std::atomic<uint64_t> epoch_ = 0;
  std::mutex mutex_;
  size_t callers_ = 0;
  bool canStart_ = true;
  std::deque<Seat> seats_;
  std::vector<std::thread> threads_;
  std::vector<Seat*> free_;  // a stack, so that a lone caller gets the same workers in the same places each time
};

}  // namespace vmx
