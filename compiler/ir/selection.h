#pragma once

#include <array>

#include "compiler/ir/graph.h"

// Builders of the ops that write by position or choose by value.
namespace vmx::compiler {

/// op::Scatter. `positions` has the shape of `updates`, which the caller has made sure lies within x on other axes.
Value scatter(Value x, int axis, Value positions, Value updates, ScalarOp combine = ScalarOp::Select);

/// int32 or int64 keys that are ordered and equal as the elements of x are. Every NaN has the greatest key.
Value sortKeys(Value x);
/// The positions of the `count` least keys along the last axis, least first. Equal keys keep their order.
Value leastPositions(Value keys, Dim count);
/// The stable order of the rows of a matrix of keys, compared from the left.
Value rowOrder(Value keys);

/// The positions at which a bool vector is true, of which there are `count`.
Value truePositions(Value mask, Dim count);

/// The edges of boxes along one direction, float32 [batch, n].
struct Edges {
  Value low;
  Value high;
};
/// op::Nms, for float32 scores [batch, classes, n] of which only the `eligible` take part.
Value suppress(Value scores, Value eligible, const std::array<Edges, 2>& edges, Value threshold, Dim limit);

}  // namespace vmx::compiler
