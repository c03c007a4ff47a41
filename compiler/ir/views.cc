#include "compiler/ir/views.h"

#include <algorithm>
#include <numeric>

#include "compiler/ir/arithmetic.h"
#include "compiler/ir/constants.h"
#include "compiler/shape/proof.h"

namespace vmx::compiler {
namespace {

/// Whether `capped` is min(size, c) for a c above 1, as in a table of positions cut to a sequence's length. One of the
/// two is then 1 only if both are.
bool isCapOf(Dim capped, Dim size) {
  return capped.kind() == DimKind::Min && capped.operands()[0] == size && provablyLess(1, capped.operands()[1]);
}

Dim broadcastSizes(Graph& graph, Dim a, Dim b, const Message& failure) {
  if (a == b || b == 1) return a;
  if (a == 1) return b;
  if (isCapOf(a, b)) std::swap(a, b);
  if (isCapOf(b, a)) {
    const Dim cap = b.operands()[1];
    graph.require(isAtMost(a, cap), {"{}; the size {} may be at most {}", failure, a, cap});
    return simplify(a);
  }
  const Dim result = broadcastOf(a, b);
  if (result.kind() != DimKind::Broadcast || (result != a && result != b)) {
    graph.require(either(isEqual(a, b), either(isEqual(a, 1), isEqual(b, 1))), failure);
  } else {
    const Dim other = result == a ? b : a;
    graph.require(either(isEqual(other, result), isEqual(other, 1)), failure);
  }
  return simplify(result);
}

/// The position in an axis of `size` for the loop variable `at` over `extent`. When either may be the case, the
/// choice between repeating and not is a stride.
Dim broadcastPosition(Dim at, Dim size, Dim extent) {
  if (size == 1) return 0;
  if (size == extent || isCapOf(size, extent)) return at;
  return at * isNot(isEqual(size, 1));
}

/// A small integer tensor is held as its elements, and so does not show that it was a broadcast.
bool repeatsElementwise(Value value, std::optional<int> axis) {
  const std::optional<std::vector<Dim>> elements = elementsOf(value);
  if (!elements || elements->empty()) return false;
  const Index corner(value.rank());
  for (int64_t i = 0; i < std::ssize(*elements); ++i) {
    const Index first = axis ? replaced(corner, *axis, unflatten(i, value.shape())[*axis]) : corner;
    if ((*elements)[i] != (*elements)[flatten(first, value.shape()).constant()]) return false;
  }
  return true;
}

}  // namespace

IndexSet varyingAxes(Value value) {
  if (const auto* view = value.madeBy<op::Reindex>()) return indicesOf(view->index);
  if (const auto* formula = value.madeBy<op::Formula>()) return formula->element.indices();
  return indicesOf(axesOf(value));
}

Value repeatedPart(Value value, std::optional<int> axis) {
  if ((varyingAxes(value) & ~(axis ? indexBit(*axis) : 0)) != 0 && !repeatsElementwise(value, axis)) return {};
  const Index corner(value.rank());
  if (!axis) return reindex(value, {}, corner);
  return reindex(value, {value.size(*axis)}, [&](const Index& at) { return replaced(corner, *axis, at[0]); });
}

Value reshape(Value x, Shape shape) { return x.graph().add(op::Reshape{}, {x}, {x.dtype(), std::move(shape)}); }

Value reindex(Value x, Shape shape, const std::function<Index(const Index&)>& source) {
  Index index = source(x.graph().scope().indices(shape));
  return reindex(x, std::move(shape), std::move(index));
}

Value reindex(Value x, Shape shape, Index source) {
  return x.graph().add(op::Reindex{std::move(source)}, {x}, {x.dtype(), std::move(shape)});
}

Value pad(Value x, Shape shape, const std::function<Index(const Index&)>& source, Value fill) {
  Index index = source(x.graph().scope().indices(shape));
  Dim inside = 1;
  for (int axis = 0; axis < x.rank(); ++axis) inside = both(inside, isWithin(index[axis], 0, x.size(axis)));
  fill = broadcastTo(fill, shape);
  return x.graph().add(op::Pad{std::move(index), inside}, {x, fill}, {x.dtype(), std::move(shape)});
}

Value transpose(Value x, const std::vector<int>& order) {
  Shape shape;
  for (const int axis : order) shape.push_back(x.size(axis));
  return reindex(x, shape, [&](const Index& at) {
    Index source(order.size());
    for (size_t axis = 0; axis < order.size(); ++axis) source[order[axis]] = at[axis];
    return source;
  });
}

Value moveAxis(Value x, int from, int to) {
  std::vector<int> order(x.rank());
  std::iota(order.begin(), order.end(), 0);
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return transpose(x, order);
}

Value swapLastAxes(Value x) { return moveAxis(x, x.rank() - 1, x.rank() - 2); }

Value slice(Value x, int axis, Dim start, Dim count, Dim step) {
  return reindex(x, replaced(x.shape(), axis, count),
                 [&](const Index& at) { return replaced(at, axis, start + at[axis] * step); });
}

Value pick(Value x, int axis, Dim position) {
  return reindex(x, join(slice(x.shape(), 0, axis), slice(x.shape(), axis + 1)), [&](Index at) {
    at.insert(at.begin() + axis, position);
    return at;
  });
}

Value unsqueeze(Value x, std::vector<int> axes) {
  std::ranges::sort(axes);
  Shape shape = x.shape();
  for (const int axis : axes) shape.insert(shape.begin() + axis, 1);
  return reshape(x, shape);
}

Shape broadcastShapes(Graph& graph, const Shape& a, const Shape& b) {
  Shape result = a.size() >= b.size() ? a : b;
  const Message failure("the shapes {} and {} cannot be broadcast together", a, b);
  for (size_t back = 1; back <= std::min(a.size(), b.size()); ++back) {
    result[result.size() - back] =
        broadcastSizes(graph, simplify(a[a.size() - back]), simplify(b[b.size() - back]), failure);
  }
  return simplify(result);
}

Value broadcastTo(Value x, const Shape& shape) {
  const Shape target = simplify(shape);
  const int added = static_cast<int>(target.size()) - x.rank();
  VMX_ASSERT(added >= 0);
  return reindex(x, target, [&](const Index& at) {
    Index source;
    for (int axis = 0; axis < x.rank(); ++axis) {
      source.push_back(broadcastPosition(at[added + axis], x.size(axis), target[added + axis]));
    }
    return source;
  });
}

Value expandTo(Value x, const Shape& shape) {
  const Message failure("the shape {} cannot be broadcast to {}", x.shape(), shape);
  const int added = static_cast<int>(shape.size()) - x.rank();
  if (added < 0) x.graph().fail(failure);
  for (int axis = 0; axis < x.rank(); ++axis) {
    x.graph().require(either(isEqual(x.size(axis), shape[added + axis]), isEqual(x.size(axis), 1)), failure);
  }
  return broadcastTo(x, shape);
}

Value conform(Value x, const Shape& shape, std::string_view what) {
  const Message failure("{} has shape {}, but must have {}", what, x.shape(), shape);
  if (x.shape().size() != shape.size()) x.graph().fail(failure);
  for (int axis = 0; axis < x.rank(); ++axis) x.graph().require(isEqual(x.size(axis), shape[axis]), failure);
  return reindex(x, shape, x.graph().scope().indices(shape));
}

Value concat(std::vector<Value> parts, int axis) {
  const Value first = parts.at(0);
  Dim total = 0;
  for (size_t k = 0; k < parts.size(); ++k) {
    Value& part = parts[k];
    if (part.dtype() != first.dtype() || part.rank() != first.rank()) {
      first.graph().fail(
          {"cannot join {} {} to {} {}", nameOf(part.dtype()), part.shape(), nameOf(first.dtype()), first.shape()});
    }
    part = conform(part, replaced(first.shape(), axis, part.size(axis)), fmt::format("operand {}", k));
    total = total + part.size(axis);
  }
  return first.graph().add(op::Concat{axis}, std::move(parts), {first.dtype(), replaced(first.shape(), axis, total)});
}

Value checkedPositions(Value indices, Dim size) {
  if (!isInteger(indices.dtype())) indices.graph().fail({"indices must be integers, not {}", nameOf(indices.dtype())});
  const Value limit = fromSize(indices.graph(), size);
  Value index = cast(indices, DType::I64);
  index = checked(index, (index >= -limit) & (index < limit), "the index {} is out of range for an axis of size {}",
                  {index, limit});
  return where(index < 0, index + limit, index);
}

Value checkedPositionsIn(Value x, Value indices, int axis) {
  const Message failure("indices of shape {} do not fit data of shape {}", indices.shape(), x.shape());
  if (indices.rank() != x.rank()) x.graph().fail(failure);
  for (int other = 0; other < x.rank(); ++other) {
    if (other != axis) x.graph().require(isAtMost(indices.size(other), x.size(other)), failure);
  }
  return checkedPositions(indices, x.size(axis));
}

Value gather(Value x, Shape shape, Index index, std::vector<int> axes, const std::vector<Value>& positions) {
  std::vector<Value> operands = {x};
  operands.insert(operands.end(), positions.begin(), positions.end());
  for (const int axis : axes) index[axis] = 0;
  return x.graph().add(op::Gather{std::move(index), std::move(axes)}, operands, {x.dtype(), std::move(shape)});
}

Value take(Value x, Value indices, int axis) {
  const Value positions = checkedPositions(indices, x.size(axis));
  const int after = axis + indices.rank();
  const Shape shape = join(join(slice(x.shape(), 0, axis), indices.shape()), slice(x.shape(), axis + 1));
  const Index at = x.graph().scope().indices(shape);
  return gather(x, shape, join(join(slice(at, 0, axis), Index{0}), slice(at, after)), {axis},
                {reindex(positions, shape, slice(at, axis, after))});
}

}  // namespace vmx::compiler
