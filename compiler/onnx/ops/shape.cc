// Operators that report or change a tensor's shape.

#include <algorithm>
#include <ranges>

#include "compiler/onnx/operators.h"
#include "compiler/options.h"
#include "compiler/shape/proof.h"

namespace vmx::compiler {
namespace {

Value shapeOf(const Node& node) {
  const Value x = node.input(0);
  auto bound = [&](std::string_view name, int otherwise) {
    const int64_t given = node.integer(name, otherwise);
    return static_cast<int>(std::clamp<int64_t>(given < 0 ? given + x.rank() : given, 0, x.rank()));
  };
  const int start = bound("start", 0);
  return fromSizes(node.graph(), slice(x.shape(), start, std::max(start, bound("end", x.rank()))));
}

/// An entry of a Reshape's target that is computed from the inputs' sizes is all but always meant as it stands. Taking
/// it so keeps the sizes plain expressions, which the heavy kernels after it need. Runs in which it is 0 or -1 are then
/// refused, unless that makes no difference.
bool isTakenAsItStands(const Node& node, Dim entry, const std::vector<Dim>& target) {
  if (entry.isConstant() || !node.graph().scope().isKnownOnEntry(entry) || node.reshapesExactly()) return false;
  // Without a -1, a copied size would make the element counts disagree. A quotient is the size of a strided image.
  const bool mayMatter = std::ranges::count(target, Dim(-1)) > 0 || !provablyNonNegative(entry);
  return !mayMatter || node.leadsToHeavyWork() || containsKind(entry, DimKind::Div);
}

Value reshapeOperator(const Node& node) {
  const Value x = node.input(0);
  const std::vector<Dim> target = node.elements(node.input(1));
  const Message failure("cannot reshape {} to {}", x.shape(), target);
  const Message refusal("{}{}", failure, kExactReshapeHint);
  Shape shape;
  Shape isInferred;
  Dim inferredCount = 0;
  for (size_t axis = 0; axis < target.size(); ++axis) {
    Dim entry = target[axis];
    const bool isPlain = isTakenAsItStands(node, entry, target);
    const bool isPlainSize = isPlain && entry.kind() == DimKind::Sum;
    node.require(isAtMost(isPlainSize ? 0 : -1, entry), isPlainSize ? refusal : failure);
    entry = simplify(entry);
    isInferred.push_back(isPlainSize ? 0 : isEqual(entry, -1));
    inferredCount = inferredCount + isInferred.back();
    if (!node.flag("allowzero") && std::ssize(shape) < x.rank()) {
      const Dim isZero = isEqual(entry, 0);
      const Dim copied = x.shape()[axis];
      if (isPlain && !isZero.isConstant() && entry != copied) {
        node.require(either(isNot(isZero), isEqual(copied, 0)), refusal);
      } else {
        entry = select(isZero, copied, entry);
      }
    } else if (!node.flag("allowzero") && entry == 0) {
      node.fail(failure);
    }
    shape.push_back(select(isInferred.back(), 1, max(entry, 0)));
  }
  node.require(isAtMost(inferredCount, 1), failure);

  const Dim rest = max(floorDiv(x.count(), elementCount(shape)), 0);
  for (size_t axis = 0; axis < shape.size(); ++axis) shape[axis] = select(isInferred[axis], rest, shape[axis]);
  node.require(isEqual(elementCount(shape), x.count()), failure);
  return reshape(x, shape);
}

Value flattenOperator(const Node& node) {
  const Value x = node.input(0);
  const int axis = node.integer("axis") == x.rank() ? x.rank() : node.axis(node.integer("axis"), x.rank());
  return reshape(x, {elementCount(slice(x.shape(), 0, axis)), elementCount(slice(x.shape(), axis))});
}

Value squeeze(const Node& node) {
  const Value x = node.input(0);
  const std::vector<Dim> given = node.list("axes", 1).value_or(Shape());
  const std::vector<int> axes = node.axes(given, x.rank());
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Dim isOne = isEqual(x.size(axis), 1);
    if (given.empty() ? node.decide(isOne, 2) == 1 : std::ranges::count(axes, axis) != 0) {
      node.require(isOne, {"cannot squeeze axis {} of {}", axis, x.shape()});
    } else {
      shape.push_back(x.size(axis));
    }
  }
  return reshape(x, shape);
}

/// The rank is fixed and no element moves, so axes that are known only at run time need no branch.
Shape withOnesAt(const Node& node, const Shape& sizes, std::vector<Dim> axes) {
  const int64_t rank = std::ssize(sizes) + std::ssize(axes);
  const Message repeats("the axes {} name one twice", axes);
  for (auto axis = axes.begin(); axis != axes.end(); ++axis) {
    *axis = node.positionOf(*axis, static_cast<int>(rank));
    for (const Dim earlier : std::span(axes.begin(), axis)) node.require(isNot(isEqual(earlier, *axis)), repeats);
  }
  Shape shape;
  Dim added = 0;
  for (int64_t position = 0; position < rank; ++position) {
    Dim size = 1;
    for (int64_t source = std::max<int64_t>(position - std::ssize(axes), 0);
         source <= std::min(position, std::ssize(sizes) - 1); ++source) {
      size = select(isEqual(added, position - source), sizes[source], size);
    }
    Dim isNew = 0;
    for (const Dim axis : axes) isNew = either(isNew, isEqual(axis, position));
    shape.push_back(select(isNew, 1, size));
    added = added + isNew;
  }
  return shape;
}

Value unsqueezeOperator(const Node& node) {
  const Value x = node.input(0);
  const Shape shape = withOnesAt(node, x.shape(), node.list("axes", 1).value_or(Shape()));
  return reshape(x, shape);
}

Value transposeOperator(const Node& node) {
  const Value x = node.input(0);
  std::vector<int> order = axesFrom(0, x.rank());
  std::ranges::reverse(order);
  if (node.has("perm")) order = node.axes(*node.list("perm", 1), x.rank());
  if (std::ssize(order) != x.rank()) node.fail({"'perm' has {} axes, but its input has {}", order.size(), x.rank()});
  return transpose(x, order);
}

Value expand(const Node& node) {
  const Shape target = node.asShape(node.elements(node.input(1)));
  return broadcastTo(node.input(0), broadcastShapes(node.graph(), node.input(0).shape(), target));
}

/// The size that the parts of a concat have on another axis than its own. A part that turns out to be empty may differ.
/// A batch may not, since caches grow in place only if that is plainly the same.
Dim commonSizeOf(const Node& node, const std::vector<Value>& parts, int axis, int other) {
  Shape sizes;
  for (const Value part : parts) {
    if (std::ranges::find(sizes, part.size(other)) == sizes.end()) sizes.push_back(part.size(other));
  }
  const bool isBatch =
      other == 0 && std::ranges::all_of(sizes, [&](Dim size) { return node.graph().scope().isKnownOnEntry(size); });
  Dim common = sizes[0];
  if (const auto fixed = std::ranges::find_if(sizes, &Dim::isConstant);
      std::ranges::count_if(sizes, &Dim::isConstant) == 1) {
    common = *fixed;
  } else if (!isBatch) {
    for (const Value part : parts | std::views::reverse)
      common = select(isEqual(part.size(axis), 0), common, part.size(other));
    const auto filled = std::ranges::find_if(parts, [&](Value part) { return provablyLess(0, part.size(axis)); });
    if (filled != parts.end()) common = filled->size(other);
  }
  for (size_t k = 0; k < parts.size(); ++k) {
    const Dim isEmpty = isBatch ? 0 : isEqual(parts[k].size(axis), 0);
    node.require(
        either(isEmpty, isEqual(parts[k].size(other), common)),
        {"operand {} has shape {}, but must have {}", k, parts[k].shape(), replaced(parts[k].shape(), other, common)});
  }
  return simplify(common);
}

/// As in ONNX Runtime, an empty operand that does not fit the others is left out.
Value concatOperator(const Node& node) {
  std::vector<Value> parts;
  for (size_t i = 0; i < node.inputs().size(); ++i) parts.push_back(node.input(i));
  // PyTorch starts a growing tensor of any rank as an empty vector.
  if (std::ranges::any_of(parts, [](Value part) { return part.rank() > 1 && part.count() != 0; })) {
    std::erase_if(parts, [&](Value part) {
      if (part.rank() != 1) return false;
      node.require(isEqual(part.size(0), 0), {"cannot join {} to a tensor of higher rank", part.shape()});
      return true;
    });
  }
  const auto filled = std::ranges::find_if(parts, [](Value part) { return part.count() != 0; });
  const Value leader = filled != parts.end() ? *filled : parts[0];
  const int axis = node.axis(node.integer("axis"), leader.rank());
  std::erase_if(parts, [&](Value part) {
    if (part.count() != 0 || part == leader) return false;
    if (part.rank() != leader.rank() || part.size(axis) == 0) return true;
    return !std::ranges::equal(replaced(part.shape(), axis, 0), replaced(leader.shape(), axis, 0),
                               [](Dim a, Dim b) { return isEqual(a, b) != 0; });
  });
  if (std::ranges::all_of(parts, [&](Value part) { return part.rank() == leader.rank(); })) {
    Shape shape(leader.rank());
    for (int other = 0; other < leader.rank(); ++other)
      shape[other] = other == axis ? 0 : commonSizeOf(node, parts, axis, other);
    for (Value& part : parts) part = reindex(part, replaced(simplify(shape), axis, part.size(axis)), std::identity());
  }
  return concat(parts, axis);
}

Results splitOperator(const Node& node) {
  const Value x = node.input(0);
  const int axis = node.axis(node.integer("axis", 0), x.rank());
  const Dim total = x.size(axis);
  const int count = node.outputCount();
  const bool isOpenList = node.hasInput(1) && !node.input(1).count().isConstant();
  Shape sizes =
      isOpenList ? node.elements(conform(node.input(1), {count}, "'split'")) : node.list("split", 1).value_or(Shape());
  if (sizes.empty()) {
    const Dim each = node.has("num_outputs") ? ceilDiv(total, count) : floorDiv(total, count);
    sizes.assign(count, each);
    if (node.has("num_outputs")) sizes.back() = total - each * (count - 1);
  }
  if (std::ssize(sizes) != count) node.fail({"it has {} outputs, but {} sizes", count, sizes.size()});

  const Message failure("cannot split an axis of size {} into {}", total, sizes);
  std::vector<Value> parts;
  Dim start = 0;
  for (const Dim size : sizes) {
    node.require(isWithin(size, 0, total + 1), failure);
    parts.push_back(slice(x, axis, start, max(size, 0)));
    start = start + size;
  }
  node.require(isEqual(start, total), failure);
  return parts;
}

}  // namespace

std::vector<Operator> shapeOperators() {
  return {
      {"Concat", concatOperator},
      {"Expand", expand},
      {"Flatten", flattenOperator},
      {"Reshape", reshapeOperator},
      {"Shape", shapeOf},
      {"Size", [](const Node& node) { return fromSize(node.graph(), node.input(0).count()); }},
      {"Split", splitOperator},
      {"Squeeze", squeeze},
      {"Transpose", transposeOperator},
      {"Unsqueeze", unsqueezeOperator},
  };
}

}  // namespace vmx::compiler
