// Operators that combine elements along axes.

#include <algorithm>

#include "compiler/onnx/operators.h"
#include "compiler/onnx/ops/floats.h"

namespace vmx::compiler {
namespace {

/// The axes that a node reduces. Each has a condition, so those chosen at run time need no branch.
class ReducedAxes {
 public:
  explicit ReducedAxes(const Node& node) : shape_(node.input(0).shape()) {
    const int rank = node.input(0).rank();
    const std::vector<Dim> given = node.list("axes", 1).value_or(Shape());
    const bool all = given.empty() && !node.flag("noop_with_empty_axes");
    isReduced_.assign(rank, all ? 1 : 0);
    for (const Dim each : given) {
      const Dim axis = node.positionOf(each, rank);
      for (int k = 0; k < rank; ++k) isReduced_[k] = either(isReduced_[k], isEqual(axis, k));
    }
    Dim distinct = 0;
    for (const Dim reduced : isReduced_) distinct = distinct + reduced;
    keptRank_ = rank - static_cast<int>(distinct.isConstant() ? distinct.constant() : std::ssize(given));
    if (node.flag("keepdims")) return;
    const Message twice("the axes {} name one twice", given);
    if (keptRank_ < 0) node.fail(twice);
    node.require(isEqual(distinct, rank - keptRank_), twice);
  }

  /// The reduced axes stay, with size 1.
  Value combine(ScalarOp op, Value x) const {
    std::vector<int> axes = axesFrom(0, x.rank());
    std::erase_if(axes, [&](int axis) { return isReduced_[axis] == 0; });
    if (isStatic(isReduced_)) return reduce(op, x, axes, true);
    for (const int axis : axes) {
      const Dim reduced = isReduced_[axis];
      const Shape kept = replaced(x.shape(), axis, select(reduced, 1, x.size(axis)));
      const Value rows = reindex(x, join(kept, Shape{select(reduced, x.size(axis), 1)}), [&](const Index& at) {
        return replaced(slice(at, 0, -1), axis, at[axis] + at.back());
      });
      x = reduce(op, rows, {x.rank()}, false);
    }
    return x;
  }

  Value sum(Value x) const { return combine(ScalarOp::Add, x); }

  /// How many elements go into each result.
  Dim count() const {
    Dim count = 1;
    for (size_t axis = 0; axis < shape_.size(); ++axis) count = count * select(isReduced_[axis], shape_[axis], 1);
    return count;
  }

  Value drop(Value result) const {
    Shape shape(keptRank_, 1);
    Dim place = 0;
    for (size_t axis = 0; axis < shape_.size(); ++axis) {
      const Dim stays = isNot(isReduced_[axis]);
      for (int k = 0; k < keptRank_; ++k) shape[k] = select(both(stays, isEqual(place, k)), shape_[axis], shape[k]);
      place = place + stays;
    }
    return reshape(result, shape);
  }

 private:
  Shape shape_;
  std::vector<Dim> isReduced_;
  int keptRank_ = 0;
};

Operator reduction(std::string_view name, std::function<Value(Value, const ReducedAxes&)> apply) {
  return {name, [apply = std::move(apply)](const Node& node) {
            const ReducedAxes axes(node);
            const Value result = cast(apply(widened(node.input(0)), axes), node.input(0).dtype());
            return node.flag("keepdims") ? result : axes.drop(result);
          }};
}

Operator reduction(std::string_view name, ScalarOp op) {
  return reduction(name, [op](Value x, const ReducedAxes& axes) { return axes.combine(op, x); });
}

Value average(Value x, const ReducedAxes& axes) {
  const DType wide = isFloat(x.dtype()) ? x.dtype() : isSigned(x.dtype()) ? DType::I64 : DType::U64;
  return axes.sum(cast(x, wide)) / fromSize(x.graph(), axes.count(), wide);
}

Value logSumExp(Value x, const ReducedAxes& axes) {
  const Value peak = axes.combine(ScalarOp::Max, asReal(x));
  const Value shift = where(abs(peak) < kInfinity, peak, 0);
  return log(axes.sum(exp(asReal(x) - broadcastTo(shift, x.shape())))) + shift;
}

/// The first or last position of the extreme; a NaN is one.
Value positionOfExtreme(const Node& node, ScalarOp extreme) {
  const Value x = node.input(0);
  const int axis = node.axis(node.integer("axis"), x.rank());
  node.require(isLess(0, x.size(axis)), {"its input of shape {} is empty on axis {}", x.shape(), axis});
  const Value isExtreme = equal(x, reduce(extreme, x, {axis}, true)) | isNan(x);
  const bool last = node.flag("select_last_index");
  const Value candidates = where(isExtreme, iota(node.graph(), x.shape(), axis), last ? -1.0 : kMaxElements);
  return reduce(last ? ScalarOp::Max : ScalarOp::Min, candidates, {axis}, node.flag("keepdims"));
}

Value cumulative(const Node& node, ScalarOp combine) {
  Value x = node.input(0, 1);
  const Dim given = node.positionOf(node.elements(node.scalarInput(1))[0], x.rank());
  if (!given.isConstant()) {
    Shape around = {1, 1, 1};
    for (int k = 0; k < x.rank(); ++k) {
      around[0] = around[0] * select(isLess(k, given), x.size(k), 1);
      around[1] = select(isEqual(k, given), x.size(k), around[1]);
      around[2] = around[2] * select(isLess(given, k), x.size(k), 1);
    }
    x = reshape(x, around);
  }
  const int axis = given.isConstant() ? static_cast<int>(given.constant()) : 1;
  const Dim size = x.size(axis);
  auto oriented = [&](Value value) { return node.flag("reverse") ? slice(value, axis, size - 1, size, -1) : value; };
  x = oriented(x);
  if (node.flag("exclusive")) {
    x = pad(
        x, x.shape(), [&](const Index& at) { return replaced(at, axis, at[axis] - 1); },
        scalar(node.graph(), x.dtype(), combine == ScalarOp::Mul ? 1 : 0));
  }
  return reshape(oriented(scan(combine, x, axis)), node.input(0).shape());
}

}  // namespace

std::vector<Operator> reductionOperators() {
  return {
      reduction("ReduceL1", [](Value x, const ReducedAxes& axes) { return axes.sum(abs(x)); }),
      reduction("ReduceL2", [](Value x, const ReducedAxes& axes) { return sqrt(axes.sum(asReal(x) * asReal(x))); }),
      reduction("ReduceLogSum", [](Value x, const ReducedAxes& axes) { return log(axes.sum(asReal(x))); }),
      reduction("ReduceLogSumExp", logSumExp),
      reduction("ReduceMax", ScalarOp::Max),
      reduction("ReduceMean", average),
      reduction("ReduceMin", ScalarOp::Min),
      reduction("ReduceProd", ScalarOp::Mul),
      reduction("ReduceSum", ScalarOp::Add),
      reduction("ReduceSumSquare", [](Value x, const ReducedAxes& axes) { return axes.sum(x * x); }),
      {"ArgMax", [](const Node& node) { return positionOfExtreme(node, ScalarOp::Max); }},
      {"ArgMin", [](const Node& node) { return positionOfExtreme(node, ScalarOp::Min); }},
      {"CumProd", [](const Node& node) { return cumulative(node, ScalarOp::Mul); }},
      {"CumSum", [](const Node& node) { return cumulative(node, ScalarOp::Add); }},
  };
}

}  // namespace vmx::compiler
