#include "vm/monitor.h"

#include "format/error.h"
#include "vm/log.h"

namespace vmx {

void Monitor::beginRun() {
  isCancelled_.store(false, std::memory_order_relaxed);
  isTiming_ = !profile_.empty() || isLogged(LogLevel::Trace);
  nextPoll_ = {};
  refuel();
  if (profile_.empty()) return;
  constexpr int64_t kMaxSpans = 100'000;
  for (SiteProfile& entry : profile_) entry.spans.clear();
  spansLeft_ = kMaxSpans;
  runStart_ = Clock::now();
}

void Monitor::refuel() {
  constexpr int64_t kFuelNanoseconds = 100'000;
  fuel_ = isTiming_ ? 0 : kFuelNanoseconds;
}

void Monitor::attend() {
  refuel();
  if (poll_) {
    constexpr std::chrono::milliseconds kPollInterval(50);
    const Clock::time_point now = Clock::now();
    if (now >= nextPoll_) {
      // The first visit only starts the interval, so that a short run never polls.
      if (nextPoll_ != Clock::time_point() && poll_()) cancel();
      nextPoll_ = now + kPollInterval;
    }
  }
  if (isCancelled_.load(std::memory_order_relaxed)) throw UserError(ErrorKind::Cancelled, "the run was cancelled");
}

void Monitor::record(size_t site, Clock::time_point start, int64_t flops, int64_t bytes) {
  record(site, std::chrono::nanoseconds(Clock::now() - start).count(), flops, bytes);
}

void Monitor::record(size_t site, int64_t nanoseconds, int64_t flops, int64_t bytes) {
  log(LogLevel::Trace, "site {} took {} ns", site, nanoseconds);
  if (profile_.empty()) return;
  SiteProfile& entry = profile_[site];
  ++entry.calls;
  entry.nanoseconds += nanoseconds;
  entry.flops += static_cast<double>(flops);
  entry.bytes += static_cast<double>(bytes);
  if (--spansLeft_ < 0) return;
  const Clock::time_point start = Clock::now() - std::chrono::nanoseconds(nanoseconds);
  entry.spans.push_back({std::chrono::nanoseconds(start - runStart_).count(), nanoseconds, flops, bytes});
}

}  // namespace vmx
