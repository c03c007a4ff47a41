// Guards are the readers of one lock, and a fork is its writer.

#include "vm/fork_guard.h"

#include <pthread.h>

#include <atomic>

namespace vmx {
namespace {

pthread_rwlock_t gate = PTHREAD_RWLOCK_INITIALIZER;
std::atomic<int> generation = 0;
// A thread that forks under a guard, as the constructor of a plug-in may, cannot wait for the guards to end.
thread_local int guardsOfThisThread = 0;

void beforeFork() {
  if (guardsOfThisThread == 0) pthread_rwlock_wrlock(&gate);
}

void inParent() {
  if (guardsOfThisThread == 0) pthread_rwlock_unlock(&gate);
}

// The lock knows its writer by a thread id that the child does not have, so it is made anew.
void inChild() {
  ++generation;
  pthread_rwlock_init(&gate, nullptr);
  if (guardsOfThisThread > 0) pthread_rwlock_rdlock(&gate);
}

void enter() {
  ForkGuard::install();
  if (guardsOfThisThread++ == 0) pthread_rwlock_rdlock(&gate);
}

void leave() {
  if (--guardsOfThisThread == 0) pthread_rwlock_unlock(&gate);
}

}  // namespace

void ForkGuard::install() {
  static constinit std::once_flag once;
  std::call_once(once, pthread_atfork, beforeFork, inParent, inChild);
}

ForkGate forkGate() { return {enter, leave}; }

ForkGuard::ForkGuard() { enter(); }

ForkGuard::~ForkGuard() { leave(); }

int forkGeneration() {
  ForkGuard::install();
  return generation.load(std::memory_order_relaxed);
}

}  // namespace vmx
