#include "compiler/onnx/ops/interpolation.h"

namespace vmx::compiler {
namespace {

/// Either may be missing.
Value combinePresent(ScalarOp combine, Value a, Value b) {
  if (a && b) return map(combine, a, b);
  return a ? a : b;
}

}  // namespace

Value clampedPosition(Value position, Dim size) {
  return max(min(cast(position, DType::I64), fromSize(position.graph(), size - 1)), 0);
}

Tap tapOrZero(Value position, Value weight, Dim size) {
  const Value inside = (position >= 0) & (position < fromSize(position.graph(), size, position.dtype()));
  return {clampedPosition(position, size), weight, inside};
}

Value cubicWeight(Value distance, double a) {
  const Value near = ((a + 2) * distance - (a + 3)) * distance * distance + 1;
  const Value far = ((a * distance - 5 * a) * distance + 8 * a) * distance - 4 * a;
  return where(distance < 1, near, where((distance <= 1) | (distance >= 2), 0.0, far));
}

void requireSamples(const Node& node, Value x, int axis, const Shape& result) {
  Dim harmless = isLess(0, x.size(axis));
  for (const Dim size : result) harmless = either(harmless, isEqual(size, 0));
  node.require(harmless, {"its input of shape {} has nothing to sample on axis {}", x.shape(), axis});
}

std::vector<Value> weightedNeighbours(Value x, const Shape& shape, const Index& index,
                                      const std::vector<AxisTaps>& axes) {
  struct Corner {
    std::vector<Value> positions;
    Value weight;
    Value inside;
  };
  std::vector<Corner> corners(1);
  std::vector<int> gathered;
  for (const AxisTaps& along : axes) {
    gathered.push_back(along.axis);
    for (const Corner& corner : std::exchange(corners, {})) {
      for (const Tap& tap : along.taps) {
        corners.push_back({corner.positions, combinePresent(ScalarOp::Mul, corner.weight, tap.weight),
                           combinePresent(ScalarOp::And, corner.inside, tap.inside)});
        corners.back().positions.push_back(broadcastTo(tap.position, shape));
      }
    }
  }
  std::vector<Value> terms;
  for (const Corner& corner : corners) {
    const Value element = gather(x, shape, index, gathered, corner.positions);
    const Value term = corner.weight ? cast(element, corner.weight.dtype()) * corner.weight : element;
    terms.push_back(corner.inside ? where(corner.inside, term, 0.0) : term);
  }
  return terms;
}

Value combineAll(ScalarOp combine, std::span<const Value> terms) {
  if (terms.size() == 1) return terms[0];
  const Value first = combineAll(combine, terms.first(terms.size() / 2));
  return map(combine, first, combineAll(combine, terms.subspan(terms.size() / 2)));
}

}  // namespace vmx::compiler
