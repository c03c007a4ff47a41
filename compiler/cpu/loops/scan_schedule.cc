// Each row of a scan is a work item, and is added up in order.

#include "compiler/codegen/elements.h"
#include "compiler/cpu/schedules.h"

namespace vmx::compiler {

LaunchPlan planLaunch(const ScanSpec& scan) {
  constexpr int64_t kFlopsPerSerialStep = 64;
  LaunchPlan plan = costOf(scan.input, scan.loops);
  plan.items = elementCount(slice(scan.loops, 0, -1));
  plan.flops = elementCount(scan.loops) * kFlopsPerSerialStep;
  return plan;
}

void emitSchedule(Evaluator& e, const ScanSpec& scan) {
  const DType dtype = scan.input->dtype;
  e.forItems(slice(scan.loops, 0, -1), [&](std::span<const Val> row) {
    const Variable total(neutralElement(e.code(), scan.combine, dtype));
    e.at(0, row, [&] {
      e.code().loop(e(scan.loops.back()), [&](Val column) {
        e.at(static_cast<int>(row.size()), column, [&] {
          const Val element = e(scan.input);
          total.set(combined(scan.combine, dtype, total.get(), element));
          e.withResult(total.get(), [&] { e.store(scan.store); });
        });
      });
    });
  });
}

}  // namespace vmx::compiler
