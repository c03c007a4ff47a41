// One work item goes through the mask by vectors, and through each vector by its set bits.

#include "compiler/cpu/schedules.h"

namespace vmx::compiler {

LaunchPlan planLaunch(const CompactSpec& compact) {
  LaunchPlan plan = costOf(compact.mask, {compact.length});
  plan.items = min(compact.count, 1);
  return plan;
}

void emitSchedule(Evaluator& e, const CompactSpec& compact) {
  constexpr int kLanes = 32;
  Code& code = e.code();
  const Variable found(code.integer(0));
  e.forLanes({.position = 0, .extent = compact.length, .lanes = kLanes}, {}, [&](Val first) {
    const Variable bits(laneBits(e.maskedOr(splat(e(compact.mask), kLanes), 0)));
    code.loopWhile(
        [&] {
          const Val hasRoom = found.get() < e(compact.count);
          return hasRoom & ~equal(bits.get(), 0);
        },
        [&] {
          const Val rest = bits.get();
          const Val place = advance(e.buffer(0), found.get(), Kind::I64);
          store(place, first + countTrailingZeros(rest));
          found.set(found.get() + 1);
          bits.set(rest & (rest - 1));
        });
  });
}

}  // namespace vmx::compiler
