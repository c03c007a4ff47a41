#pragma once

#include <vector>

#include "compiler/onnx/node.h"

// Reading a tensor between its elements.
namespace vmx::compiler {

/// One of the neighbours of a coordinate along one axis.
struct Tap {
  Value position;  // int64, and in range
  Value weight;    // none stands for 1
  Value inside;    // where it is false the element counts as 0; none stands for true
};

/// The neighbours along one axis of the tensor that is read.
struct AxisTaps {
  int axis = 0;
  std::vector<Tap> taps;
};

/// The nearest valid position to a whole number of any dtype; some valid position for a NaN. The axis is not empty.
Value clampedPosition(Value position, Dim size);
/// The tap at a whole-numbered float position, where all beyond the axis is 0.
Tap tapOrZero(Value position, Value weight, Dim size);

/// Keys' cubic kernel with parameter `a`, at a distance that is not negative.
Value cubicWeight(Value distance, double a);

/// Requires that there is something to read along an axis of x, unless nothing of `result` is to be computed.
void requireSamples(const Node& node, Value x, int axis, const Shape& result);

/// For each choice of one tap per axis, the weighted element of x. `index` gives the positions on x's other axes, in
/// terms of the loop variables of `shape`, to which all the taps broadcast.
std::vector<Value> weightedNeighbours(Value x, const Shape& shape, const Index& index,
                                      const std::vector<AxisTaps>& axes);
/// Combines tensors of one shape, in a balanced tree.
Value combineAll(ScalarOp combine, std::span<const Value> terms);

}  // namespace vmx::compiler
