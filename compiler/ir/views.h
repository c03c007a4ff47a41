#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "compiler/ir/graph.h"

// Builders of the ops that move elements without changing them. Axes here are never negative.
namespace vmx::compiler {

/// The axes along which the elements may differ.
IndexSet varyingAxes(Value value);

/// The vector that `value` repeats along all other axes, or without an axis the scalar. Missing if it does not.
Value repeatedPart(Value value, std::optional<int> axis = std::nullopt);

/// The caller has made sure that the element counts agree.
Value reshape(Value x, Shape shape);

/// The result's element at each index is x[source(index)], which the caller has made sure exists.
Value reindex(Value x, Shape shape, const std::function<Index(const Index&)>& source);
Value reindex(Value x, Shape shape, Index source);

/// Like reindex, but gives `fill`, which is broadcast, wherever `source` leads outside x.
Value pad(Value x, Shape shape, const std::function<Index(const Index&)>& source, Value fill);

/// The result's axis k is x's axis `order[k]`.
Value transpose(Value x, const std::vector<int>& order);
Value moveAxis(Value x, int from, int to);
Value swapLastAxes(Value x);
/// `count` elements along an axis, from `start` on, `step` apart.
Value slice(Value x, int axis, Dim start, Dim count, Dim step = 1);
/// The elements at one position of an axis, without that axis.
Value pick(Value x, int axis, Dim position);
/// Inserts axes of size 1, at these positions of the result.
Value unsqueeze(Value x, std::vector<int> axes);

/// The shape that NumPy's rule gives, with the conditions for it required.
Shape broadcastShapes(Graph& graph, const Shape& a, const Shape& b);
/// Repeats x over a shape that broadcastShapes gave, or that the caller has otherwise made sure of.
Value broadcastTo(Value x, const Shape& shape);
/// Like broadcastTo, and requires that x fits.
Value expandTo(Value x, const Shape& shape);
/// x with a shape that it is required to have. `what` names x in the message.
Value conform(Value x, const Shape& shape, std::string_view what);

/// Requires that the other axes agree.
Value concat(std::vector<Value> parts, int axis);

/// int64 positions from 0 on, from indices of any integer dtype that may count from the back of an axis of `size`.
/// An index out of range fails the run.
Value checkedPositions(Value indices, Dim size);
/// The same for indices along an axis of x, which are required to lie within x on its other axes.
Value checkedPositionsIn(Value x, Value indices, int axis);
/// x[index], where on `axes[k]` the index is the element of `positions[k]`, which has the result's shape.
Value gather(Value x, Shape shape, Index index, std::vector<int> axes, const std::vector<Value>& positions);
/// ONNX's Gather: the axis is replaced by those of `indices`.
Value take(Value x, Value indices, int axis);

}  // namespace vmx::compiler
