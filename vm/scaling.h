#pragma once

#include <cstdint>
#include <map>
#include <utility>

namespace vmx {

/// The launches of one kernel at one site. Times are estimates, in nanoseconds.
struct SiteScaling {
  int64_t calls = 0;
  double serialTime = 0;    // on one thread
  double parallelTime = 0;  // of the thread with the most items
  // Of the call that is furthest behind a perfect split:
  int64_t items = 0;
  int64_t threads = 0;
  double loss = 0;
};

/// Models how the pool would divide a run's launches, with items of equal cost and barriers of none.
class ScalingModel {
 public:
  /// By site and kernel.
  using Sites = std::map<std::pair<uint32_t, uint32_t>, SiteScaling>;

  void add(uint32_t site, uint32_t kernel, int64_t items, int64_t nanoseconds, int poolThreads);
  void clear() { sites_.clear(); }
  const Sites& sites() const { return sites_; }

 private:
  Sites sites_;
};

}  // namespace vmx
