#pragma once

#include <atomic>
#include <mutex>

#include "vm/fork_guard.h"

namespace vmx {

/// A value of the whole process that is made at its first use, for a `static constinit` variable. A plain static would
/// hang a child that is forked while another thread initialises it. The value is never destroyed, since other threads
/// may still use it while the process exits.
template <typename T>
class Lazy {
 public:
  /// `make` runs under a ForkGuard. If it throws, the next call tries again.
  T& get(const auto& make) {
    if (T* value = value_.load(std::memory_order_acquire)) return *value;
    const ForkSafeLock lock(mutex_);
    if (value_.load() == nullptr) value_.store(new T(make()));
    return *value_.load();
  }

  T& get() {
    return get([] { return T(); });
  }

 private:
  std::atomic<T*> value_ = nullptr;
  std::mutex mutex_;
};

}  // namespace vmx
