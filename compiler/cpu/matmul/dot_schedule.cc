// A right operand that is not constant is packed in each run, which one row or column does not pay for. Such a matmul
// runs as a nest of dot products instead, on the operands as they lie.

#include "compiler/cpu/matmul/dot_schedule.h"

#include "compiler/cpu/schedules.h"
#include "compiler/cpu/tuning.h"
#include "compiler/kernel/loop_shaping.h"

namespace vmx::compiler {
namespace {

class DotPlanner {
 public:
  DotPlanner(const MatMulSpec& matmul, const StageContext& context) : matmul_(matmul), context_(context) {}

  DotStages run() {
    const MatMulSpec& m = matmul_;
    const Dim isDeep = isAtMost(tuning::kShallowestDot, m.depth);
    if (runsAlongDepth(m.right)) {
      add("dots", both(isDeep, isAtMost(m.columns, tuning::kMostDots)), m.right, m.rows,
          min(m.columns, tuning::kMostDots));
      add("row_dots", both(isDeep, isAtMost(m.rows, tuning::kMostDots)), m.right, min(m.rows, tuning::kMostDots),
          m.columns, true);
    } else if (contiguousLoads(m.right, m.columnPosition()) > 0) {
      Expr column = context_.pool.mapDims(m.right, [&](Dim dim) { return inOneColumn(dim); });
      if (runsAlongDepth(column)) add("dots", both(isDeep, isEqual(m.columns, 1)), column, m.rows, 1);
      add("row", isEqual(m.rows, 1), m.right, 1, m.columns);
    }
    return std::move(planned_);
  }

 private:
  bool runsAlongDepth(Expr right) const { return contiguousLoads(right, matmul_.depthPosition()) > 0; }

  /// An offset into the right operand, if that has one column.
  Dim inOneColumn(Dim offset) const {
    const std::optional<Linear> along = linearIn(offset, matmul_.depthPosition());
    if (!along || along->stride != matmul_.columns) return offset;
    return along->base + context_.scope.index(matmul_.depthPosition(), matmul_.depth);
  }

  /// With `rowsInside`, the rows take turns on each column while it is in the cache.
  void add(const std::string& name, Dim suits, Expr right, Dim rows, Dim columns, bool rowsInside = false) {
    const MatMulSpec& m = matmul_;
    const Dim isChosen = both(suits, isNot(planned_.isChosen));
    if (isChosen == 0) return;
    planned_.isChosen = either(planned_.isChosen, suits);

    ExprPool& pool = context_.pool;
    NestSpec nest = {.loops = join(m.batch, rowsInside ? Shape{columns, rows} : Shape{rows, columns})};
    Index at = context_.scope.indices(nest.loops);
    if (rowsInside) std::swap(at[m.rowPosition()], at[m.columnPosition()]);
    at.push_back(context_.scope.index(position::kReduction, m.depth));
    auto inNest = [&](Dim dim) { return substituteIndices(dim, at); };
    Expr left =
        pool.load(m.leftBuffer, m.leftType, inNest(m.leftOffset) + at[m.rowPosition()] * m.leftStride + at.back());
    if (m.leftType != right->dtype) {
      left = pool.intern({.kind = ExprKind::Apply, .dtype = right->dtype, .op = ScalarOp::Cast, .operands = {left}});
    }
    Expr dot = pool.reduce(ScalarOp::Add, {m.depth}, pool.apply(ScalarOp::Mul, {left, pool.mapDims(right, inNest)}));
    nest.store = {m.store.buffer, inNest(m.store.offset),
                  pool.rewrite(pool.mapDims(m.store.value, inNest),
                               [&](Expr node) { return node->kind == ExprKind::Result ? dot : node; })};

    for (Stage& stage : planCpuStages(shapeLoops(std::move(nest), context_.scope, pool), context_)) {
      stage.name = stage.name.empty() ? name : name + "_" + stage.name;
      for (Dim* amount : {&stage.plan.items, &stage.plan.commonBytes}) *amount = select(isChosen, *amount, 0);
      planned_.stages.push_back(std::move(stage));
    }
  }

  const MatMulSpec& matmul_;
  const StageContext& context_;
  DotStages planned_;
};

}  // namespace

DotStages dotStagesOf(const MatMulSpec& matmul, const StageContext& context) {
  if (matmul.right == nullptr || bitsOf(matmul.leftType) == 8 || matmul.depth == 1) return {};
  MatMulSpec inElements = matmul;
  for (Dim* count : {&inElements.depth, &inElements.leftOffset, &inElements.leftStride}) {
    *count = *count * context.isa.baselineFor(operandTypesFor(matmul.leftType)).depthGroup;
  }
  return DotPlanner(inElements, context).run();
}

}  // namespace vmx::compiler
