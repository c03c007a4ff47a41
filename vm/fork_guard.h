#pragma once

#include <mutex>

namespace vmx {

/// What a ForkGuard does when it begins and ends, for the compiler's library, which must share the runtime's lock: with
/// one each, a fork could hold one and wait for a thread that needs it to leave the other.
struct ForkGate {
  void (*enter)();
  void (*leave)();
};

ForkGate forkGate();

/// While one lives, a fork in another thread waits, so that no child starts with shared state half changed or with a
/// lock held by a thread that it lacks. Guards nest, and do not exclude each other. Code under one must not wait for
/// the application, whose forking thread may hold a lock of its own, such as Python's.
class ForkGuard {
 public:
  /// Registers the handlers now and not at the first guard, when a fork may already be under way.
  static void install();

  ForkGuard();
  ForkGuard(const ForkGuard&) = delete;
  ForkGuard& operator=(const ForkGuard&) = delete;
  ~ForkGuard();
};

/// Holds a mutex that a forked child will find free.
class ForkSafeLock {
 public:
  explicit ForkSafeLock(std::mutex& mutex) : lock_(mutex) {}

 private:
  ForkGuard guard_;
  std::scoped_lock<std::mutex> lock_;
};

/// Changes in a forked child.
int forkGeneration();

}  // namespace vmx
