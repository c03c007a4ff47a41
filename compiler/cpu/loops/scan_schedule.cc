// A scan adds up each row in order. Where neighbouring rows lie side by side in memory, as in a running sum down the
// columns of a matrix, a work item takes a block of them along the lanes. Otherwise it is one row.

#include "compiler/codegen/elements.h"
#include "compiler/cpu/schedules.h"
#include "compiler/cpu/tuning.h"

namespace vmx::compiler {
namespace {

int scannedLoopOf(const ScanSpec& scan) { return static_cast<int>(scan.loops.size()) - 1; }

/// The loop to run along the lanes.
std::optional<int> loopAcross(const ScanSpec& scan) {
  if (contiguousLoads(scan.input, scannedLoopOf(scan)) > 0) return std::nullopt;
  for (int loop = scannedLoopOf(scan) - 1; loop >= 0; --loop) {
    if (contiguousLoads(scan.input, loop) > 0) return loop;
  }
  return std::nullopt;
}

Shape itemsOf(const ScanSpec& scan) {
  const Shape rows = slice(scan.loops, 0, -1);
  const std::optional<int> across = loopAcross(scan);
  return across ? replaced(rows, *across, ceilDiv(rows[*across], tuning::kScannedRowsInItem)) : rows;
}

void scanRow(Evaluator& e, const ScanSpec& scan) {
  const DType dtype = scan.input->dtype;
  const Variable total(neutralElement(e.code(), scan.combine, dtype));
  e.code().loop(e(scan.loops.back()), [&](Val step) {
    e.at(scannedLoopOf(scan), step, [&] {
      const Val element = e(scan.input);
      total.set(combined(scan.combine, dtype, total.get(), element));
      e.withResult(total.get(), [&] { e.store(scan.store); });
    });
  });
}

void scanRows(Evaluator& e, const ScanSpec& scan, int across, Val block) {
  const DType dtype = scan.input->dtype;
  const Kind kind = registerKindOf(dtype);
  const Dim extent = scan.loops[across];
  const Val begin = block * tuning::kScannedRowsInItem;
  const Evaluator::Span rows = {across, extent, begin, min(begin + tuning::kScannedRowsInItem, e(extent)),
                                e.lanesFor(extent)};
  const Val totals = e.code().stack(tuning::kScannedRowsInItem * bytesOf(kind));
  e.code().loop(0, rows.end - begin, rows.lanes, [&](Val at) {
    store(advance(totals, at, kind), splat(neutralElement(e.code(), scan.combine, dtype), rows.lanes));
  });
  e.code().loop(e(scan.loops.back()), [&](Val step) {
    e.at(scannedLoopOf(scan), step, [&] {
      e.forLanes(rows, {}, [&](Val row) {
        const Val place = advance(totals, row - begin, kind);
        const Val element = e(scan.input);
        const Val total = combined(scan.combine, dtype, load(place, kind, rows.lanes), element);
        store(place, total);
        e.withResult(total, [&] { e.store(scan.store); });
      });
    });
  });
}

}  // namespace

std::vector<Stage> planCpuStages(const ScanSpec& scan, const StageContext&) {
  constexpr int64_t kFlopsPerSerialStep = 64;
  const std::optional<int> across = loopAcross(scan);
  LaunchPlan plan = costOf(scan.input, scan.loops);
  plan.items = elementCount(itemsOf(scan));
  if (!across) plan.flops = elementCount(scan.loops) * kFlopsPerSerialStep;
  auto emit = [scan, across](Evaluator& e) {
    e.forItems(itemsOf(scan), [&](std::span<const Val> item) {
      e.at(0, item, [&] { across ? scanRows(e, scan, *across, item[*across]) : scanRow(e, scan); });
    });
  };
  return {{across ? "across" : "", plan, CpuCode{emit}}};
}

}  // namespace vmx::compiler
