#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

namespace vmx {

/// One launch or external call. Times are in nanoseconds.
struct SiteSpan {
  int64_t start = 0;  // since the run began
  int64_t duration = 0;
  int64_t flops = 0;
  int64_t bytes = 0;
};

/// What one launch site or external operator has cost.
struct SiteProfile {
  int64_t calls = 0;
  int64_t nanoseconds = 0;
  double flops = 0;
  double bytes = 0;
  std::vector<SiteSpan> spans;  // of the latest run
};

/// Profiling, tracing, polling and cancellation, behind the one branch that the interpreter tests.
class Monitor {
 public:
  using Clock = std::chrono::steady_clock;

  /// Ends the run in progress, if there is one. Any thread and any signal handler may call it.
  void cancel() { isCancelled_.store(true, std::memory_order_relaxed); }
  /// The running thread calls `shouldCancel` about every 50 ms of a run, between kernels.
  void setPoll(std::function<bool()> shouldCancel) { poll_ = std::move(shouldCancel); }
  /// Starts a profile of `sites` entries from zero; with 0, stops profiling.
  void resetProfile(size_t sites) { profile_.assign(sites, {}); }
  std::span<const SiteProfile> profile() const { return profile_; }

  void beginRun();

  /// Accounts for a step that is estimated to take `nanoseconds`, and says whether to call attend() before it.
  bool needsAttention(int64_t nanoseconds) {
    fuel_ -= nanoseconds + kStepNanoseconds;
    return (static_cast<int>(fuel_ < 0) | static_cast<int>(isCancelled_.load(std::memory_order_relaxed))) != 0;
  }
  /// Throws UserError if the run is cancelled.
  void attend();

  bool isTiming() const { return isTiming_; }
  void record(size_t site, Clock::time_point start, int64_t flops, int64_t bytes);
  /// For work that has just ended.
  void record(size_t site, int64_t nanoseconds, int64_t flops, int64_t bytes);

 private:
  static constexpr int64_t kStepNanoseconds = 100;

  void refuel();

  int64_t fuel_ = 0;  // estimated nanoseconds until the clock is read
  std::atomic<bool> isCancelled_ = false;
  bool isTiming_ = false;
  Clock::time_point nextPoll_;
  Clock::time_point runStart_;
  int64_t spansLeft_ = 0;
  std::function<bool()> poll_;
  std::vector<SiteProfile> profile_;
};

}  // namespace vmx
