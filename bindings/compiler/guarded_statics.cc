// A child that is forked while another thread initialises a static waits for that thread for ever. ONNX and LLVM have
// many statics, and ONNX's table of schemas takes milliseconds to fill. So the linker (--wrap) sends the C++ ABI's
// calls around each initialisation here, and a fork waits for it to end.

#include "bindings/compiler/guarded_statics.h"

#include <cstdint>

namespace vmx {
namespace {

// While the library loads, its loader holds the gate.
constinit ForkGate gate = {.enter = [] {}, .leave = [] {}};

}  // namespace

void guardStaticsWith(ForkGate given) { gate = given; }

}  // namespace vmx

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

int __real___cxa_guard_acquire(int64_t* guard);
void __real___cxa_guard_release(int64_t* guard);
void __real___cxa_guard_abort(int64_t* guard);

int __wrap___cxa_guard_acquire(int64_t* guard) {
  vmx::gate.enter();
  const int mustInitialise = __real___cxa_guard_acquire(guard);
  if (mustInitialise == 0) vmx::gate.leave();
  return mustInitialise;
}

void __wrap___cxa_guard_release(int64_t* guard) {
  __real___cxa_guard_release(guard);
  vmx::gate.leave();
}

void __wrap___cxa_guard_abort(int64_t* guard) {
  __real___cxa_guard_abort(guard);
  vmx::gate.leave();
}
}
// NOLINTEND(readability-identifier-naming)
