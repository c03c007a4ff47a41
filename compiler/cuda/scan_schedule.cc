// Running totals, and compaction, which is a running count. A block goes along a row in steps of one element a thread.
// A long row is cut into parts: a first kernel adds up each, and the second starts each from those before it. Short
// rows, and many that lie side by side, get a thread each.

#include "compiler/codegen/elements.h"
#include "compiler/cuda/schedules.h"
#include "compiler/cuda/team.h"

namespace vmx::compiler::cuda {
namespace {

constexpr int kScanThreads = 256;
constexpr Teams kBlock = {kScanThreads, kScanThreads};
constexpr int64_t kShortestPart = 4 * kScanThreads;

struct Scan {
  Shape rows;
  Dim length;
  ScalarOp combine = ScalarOp::Add;
  Expr input = nullptr;
  /// Takes each running total, with the loop variables bound.
  std::function<void(Evaluator&, Val total)> use;

  int position() const { return static_cast<int>(rows.size()); }
  Val neutral(Evaluator& e) const { return neutralElement(e.code(), combine, input->dtype); }
  Val operator()(Val a, Val b) const { return combined(combine, input->dtype, a, b); }
};

void emitSerial(Evaluator& e, const Scan& scan) {
  e.forPoint(scan.rows, [&] {
    const Variable total(scan.neutral(e));
    e.code().loop(e(scan.length), [&](Val column) {
      e.at(scan.position(), column, [&] {
        const Val element = e(scan.input);
        total.set(scan(total.get(), element));
        scan.use(e, total.get());
      });
    });
  });
}

/// Runs `body` in the block's row, with the number and the range of its part.
void inPart(Evaluator& e, const Scan& scan, Dim parts, const std::function<void(Val, Val, Val)>& body) {
  const std::vector<Val> point = e.pointOf(e.block(), join(scan.rows, Shape{parts}));
  const Val step = e(roundUp(ceilDiv(scan.length, parts), kScanThreads));
  const Val begin = point.back() * step;
  e.at(0, std::span(point).first(scan.rows.size()),
       [&] { body(point.back(), begin, min(begin + step, e(scan.length))); });
}

void emitTotals(Evaluator& e, const Scan& scan, Dim parts) {
  const DType dtype = scan.input->dtype;
  inPart(e, scan, parts, [&](Val, Val begin, Val end) {
    const Variable own(scan.neutral(e));
    e.code().loop(begin + e.thread(), end, kScanThreads, [&](Val column) {
      e.at(scan.position(), column, [&] {
        const Val element = e(scan.input);
        own.set(scan(own.get(), element));
      });
    });
    const Val total = encode(Team(e, kBlock).total(own.get(), scan.combine, dtype), dtype);
    e.when(equal(e.thread(), 0), [&] { store(advance(e.scratch(), e.block(), total.kind()), total); });
  });
}

void emitRunning(Evaluator& e, const Scan& scan, Dim parts) {
  const DType dtype = scan.input->dtype;
  const Team team(e, kBlock);
  inPart(e, scan, parts, [&](Val part, Val begin, Val end) {
    const Variable carried(scan.neutral(e));
    if (parts != 1) {
      e.when(e.thread() < part, [&] {
        const Kind kind = memoryKindOf(dtype);
        carried.set(decode(load(advance(e.scratch(), e.block() - part + e.thread(), kind), kind), dtype));
      });
      carried.set(team.total(carried.get(), scan.combine, dtype));
    }
    e.code().loop(begin, end, kScanThreads, [&](Val first) {
      const Val column = first + e.thread();
      e.at(scan.position(), min(column, end - 1), [&] {
        const Val element = e(scan.input);
        const auto [upToHere, total] = team.scan(select(column < end, element, scan.neutral(e)), scan.combine, dtype);
        e.when(column < end, [&] { scan.use(e, scan(carried.get(), upToHere)); });
        carried.set(scan(carried.get(), total));
      });
    });
  });
}

std::vector<Stage> blockStages(const Scan& scan, const StageContext& context) {
  const Dim rows = elementCount(scan.rows);
  const Dim parts = clamp(min(floorDiv(scan.length, kShortestPart), floorDiv(4 * context.processors(), max(rows, 1))),
                          1, kScanThreads);
  LaunchPlan plan = costOf(scan.input, join(scan.rows, Shape{scan.length}));
  plan.items = rows * parts * min(scan.length, 1);
  plan.scratchBytes = select(isLess(1, parts), plan.items * bytesOf(scan.input->dtype), 0);
  auto stage = [&](const char* name, void (*emit)(Evaluator&, const Scan&, Dim)) {
    const CudaCode code = {.threads = kScanThreads, .sharedBytes = kBlock.sharedBytes(), .emit = [=](Evaluator& e) {
                             emit(e, scan, parts);
                           }};
    return Stage{name, plan, code, {parts}};
  };
  return {onlyIf(isLess(1, parts), stage("totals", emitTotals)), stage("block", emitRunning)};
}

}  // namespace

std::vector<Stage> planStages(const ScanSpec& spec, const StageContext& context) {
  constexpr int64_t kLongestForThread = 32;
  constexpr int64_t kManyRows = 2048;
  const Scan scan = {slice(spec.loops, 0, -1), spec.loops.back(), spec.combine, spec.input,
                     [store = spec.store](Evaluator& e, Val total) { e.withResult(total, [&] { e.store(store); }); }};
  Dim isSerial = isAtMost(scan.length, kLongestForThread);
  if (contiguousLoads(spec.input, scan.position()) == 0) {
    isSerial = either(isSerial, isAtMost(kManyRows, elementCount(scan.rows)));
  }
  const Stage serial =
      threadStage("thread", scan.rows, costOf(spec.input, spec.loops), [=](Evaluator& e) { emitSerial(e, scan); });
  return eitherOf(isSerial, {serial}, blockStages(scan, context));
}

std::vector<Stage> planStages(const CompactSpec& compact, const StageContext& context) {
  const Dim place = context.scope.index(0, compact.length);
  Expr isSet = context.pool.cast(compact.mask, DType::I64);
  auto use = [=](Evaluator& e, Val found) {
    const Val isWanted = ~equal(e(isSet), 0);
    e.when(isWanted & (found <= e(compact.count)),
           [&] { store(advance(e.buffer(0), found - 1, Kind::I64), e(place)); });
  };
  return eitherOf(isLess(0, compact.count), blockStages({{}, compact.length, ScalarOp::Add, isSet, use}, context), {});
}

}  // namespace vmx::compiler::cuda
