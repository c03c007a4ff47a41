#include "compiler/onnx/values/axis_list.h"

namespace vmx::compiler {

Value listOperand(const Node& node, std::string_view attribute, size_t input) {
  if (node.hasInput(input)) return reshape(cast(node.input(input), DType::I64), {node.input(input).count()});
  const std::vector<int64_t> entries = node.integers(attribute);
  return node.has(attribute) ? fromSizes(node.graph(), {entries.begin(), entries.end()}) : Value();
}

AxisList::AxisList(const Node& node, Value axes, int rank) : node_(node), rank_(rank), length_(axes.count()) {
  node.require(isAtMost(length_, rank), {"it is given {} axes for a tensor of rank {}", length_, rank});
  length_ = simplify(length_);
  for (const Dim given : entriesOf(axes)) {
    const Dim counts = isLess(std::ssize(axes_), length_);
    const Dim axis = select(counts, node.positionOf(given, rank), -1);
    for (const Dim earlier : axes_) {
      node.require(isNot(both(counts, isEqual(axis, earlier))), {"it is given the axis {} twice", axis});
    }
    axes_.push_back(axis);
  }
}

Dim AxisList::has(int axis) const {
  Dim found = 0;
  for (const Dim named : axes_) found = either(found, isEqual(named, axis));
  return found;
}

std::vector<Dim> AxisList::spread(Value list, Dim otherwise, std::string_view what) const {
  const std::vector<Dim> entries = entriesOf(conform(list, {length_}, what));
  std::vector<Dim> byAxis(rank_, otherwise);
  for (int axis = 0; axis < rank_; ++axis) {
    for (size_t i = 0; i < axes_.size(); ++i) byAxis[axis] = select(isEqual(axes_[i], axis), entries[i], byAxis[axis]);
  }
  return byAxis;
}

std::vector<Dim> AxisList::entriesOf(Value list) const {
  if (length_.isConstant()) return node_.elements(list);
  return node_.elements(pad(list, {rank_}, std::identity(), scalar(node_.graph(), DType::I64, 0)));
}

}  // namespace vmx::compiler
