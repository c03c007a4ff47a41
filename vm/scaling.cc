#include "vm/scaling.h"

#include "vm/cpu/thread_pool.h"

namespace vmx {

void ScalingModel::add(uint32_t site, uint32_t kernel, int64_t items, int64_t nanoseconds, int poolThreads) {
  const int64_t threads = ThreadPool::threadsFor(items, nanoseconds, poolThreads);
  const int64_t largestShare = (items - 1) / threads + 1;
  const auto serialTime = static_cast<double>(nanoseconds);
  const double parallelTime = serialTime * static_cast<double>(largestShare) / static_cast<double>(items);
  const double loss = parallelTime - serialTime / poolThreads;

  SiteScaling& entry = sites_[{site, kernel}];
  if (entry.calls == 0 || loss > entry.loss) {
    entry.items = items;
    entry.threads = threads;
    entry.loss = loss;
  }
  ++entry.calls;
  entry.serialTime += serialTime;
  entry.parallelTime += parallelTime;
}

}  // namespace vmx
