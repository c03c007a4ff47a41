// The canonical form: no view of a view, no view that changes nothing, and arithmetic before a broadcast, not after.

#include "compiler/ir/canonical.h"

#include <algorithm>
#include <bit>

#include "compiler/ir/arithmetic.h"
#include "compiler/ir/constants.h"
#include "compiler/ir/symbolic.h"
#include "compiler/ir/views.h"
#include "compiler/shape/proof.h"

namespace vmx::compiler {
namespace {

bool hasDivision(const Index& index) {
  return std::ranges::any_of(index, [](Dim part) { return !divisionsOf(part, part.indices()).empty(); });
}

Shape withoutOnes(Shape shape) {
  std::erase(shape, Dim(1));
  return shape;
}

/// The one view that two neighbouring slices of a value make up, if they are such.
Value rejoined(Value first, Value second, int axis) {
  const auto* head = first.madeBy<op::Reindex>();
  const auto* tail = second.madeBy<op::Reindex>();
  if (head == nullptr || tail == nullptr || first.operand(0) != second.operand(0)) return {};
  ShapeScope& scope = first.graph().scope();
  const Shape shape = replaced(first.shape(), axis, first.size(axis) + second.size(axis));
  const Index index = substituteIndices(head->index, scope.indices(shape));
  const Index at = scope.indices(second.shape());
  if (substituteIndices(index, scope.indices(first.shape())) != head->index ||
      substituteIndices(index, replaced(at, axis, at[axis] + first.size(axis))) != tail->index) {
    return {};
  }
  return reindex(first.operand(0), shape, index);
}

class Canonicalizer {
 public:
  Canonicalizer(Graph& graph, const std::vector<Value>& operands, const Type& type)
      : graph_(graph), operands_(operands), type_(type) {}

  Value operator()(const op::Reshape&) const {
    const Value x = operands_[0];
    if (x.shape() == type_.shape) return x;
    if (x.madeBy<op::Reshape>() != nullptr) return reshape(x.operand(0), type_.shape);
    if (const auto* constant = x.madeBy<op::Constant>(); constant != nullptr && isStatic(type_.shape)) {
      return graph_.add(*constant, {}, type_);
    }
    const bool isBroadcast = varyingAxes(x) != indicesOf(axesOf(x));
    if (!isBroadcast && withoutOnes(x.shape()) != withoutOnes(type_.shape)) return {};
    Index index = reshapeIndex(axes(), type_.shape, x.shape());
    const auto* view = x.madeBy<op::Reindex>();
    if (hasDivision(view != nullptr ? substituteIndices(view->index, index) : index)) return {};
    return graph_.add(op::Reindex{std::move(index)}, {x}, type_);
  }

  Value operator()(const op::Reindex& view) const {
    const Value x = operands_[0];
    if (x.shape() == type_.shape && view.index == axes()) return x;
    if (Index index = withoutIdleBroadcasts(view.index); index != view.index) {
      return graph_.add(op::Reindex{std::move(index)}, {x}, type_);
    }
    if (const auto* inner = x.madeBy<op::Reindex>()) {
      return graph_.add(op::Reindex{substituteIndices(inner->index, view.index)}, {x.operand(0)}, type_);
    }
    if (const auto* constant = x.madeBy<op::Constant>();
        constant != nullptr && x.count() == elementCount(type_.shape) && isStatic(type_.shape) &&
        flatten(view.index, x.shape()) == flatten(axes(), type_.shape)) {
      return graph_.add(*constant, {}, type_);
    }
    return {};
  }

  Value operator()(const op::Pad& pad) const {
    if (pad.inside == 0) return operands_[1];
    return pad.inside == 1 ? graph_.add(op::Reindex{pad.index}, {operands_[0]}, type_) : Value();
  }

  Value operator()(op::Gather gather) const {
    std::vector<Value> kept = {operands_[0]};
    std::vector<int> keptAxes;
    for (size_t k = 0; k < gather.axes.size(); ++k) {
      if (const auto position = formulaOf(operands_[k + 1])) {
        gather.index[gather.axes[k]] = *position;
      } else {
        kept.push_back(operands_[k + 1]);
        keptAxes.push_back(gather.axes[k]);
      }
    }
    if (keptAxes.empty()) return graph_.add(op::Reindex{gather.index}, kept, type_);
    if (kept.size() < operands_.size()) return graph_.add(op::Gather{gather.index, keptAxes}, kept, type_);
    return {};
  }

  Value operator()(const op::Concat& concat) const {
    std::vector<Value> kept = operands_;
    std::erase_if(kept, [&](Value part) { return part.size(concat.axis) == 0; });
    for (size_t k = kept.size(); k-- > 1;) {
      if (const Value whole = rejoined(kept[k - 1], kept[k], concat.axis)) {
        kept[k - 1] = whole;
        kept.erase(kept.begin() + static_cast<int64_t>(k));
      }
    }
    if (kept.size() <= 1) return kept.empty() ? operands_[0] : kept[0];
    return kept.size() < operands_.size() ? graph_.add(concat, kept, type_) : Value();
  }

  Value operator()(const op::Reduce&) const {
    const Shape reduced = slice(operands_[0].shape(), static_cast<int>(type_.shape.size()));
    return elementCount(reduced) == 1 ? reshape(operands_[0], type_.shape) : Value();
  }

  Value operator()(const op::Assert& check) const {
    return formulaOf(operands_[1]) == Dim(1) ? operands_[0] : computeBeforeBroadcast(check);
  }

  Value operator()(const op::Map& map) const {
    if (const Value same = dropIdentity(map.op)) return same;
    if (map.op == ScalarOp::Pow && uniformValueOf(operands_[1]) == 2) return operands_[0] * operands_[0];
    if (map.op == ScalarOp::Pow && uniformValueOf(operands_[1]) == 3) return operands_[0] * operands_[0] * operands_[0];
    return computeBeforeBroadcast(map);
  }

  Value operator()(const auto&) const { return {}; }

 private:
  Index axes() const { return graph_.scope().indices(type_.shape); }

  /// A size that was broadcast in case it is 1 may have turned out to be that of the result.
  Index withoutIdleBroadcasts(Index index) const {
    for (Dim& part : index) {
      if (part.kind() != DimKind::Sum || !std::has_single_bit(part.indices())) continue;
      const int axis = std::countr_zero(part.indices());
      const Dim at = graph_.scope().index(axis, type_.shape[axis]);
      if (part == at * isNot(isEqual(type_.shape[axis], 1))) part = at;
    }
    return index;
  }

  /// The other operand, if one is `neutral` everywhere.
  Value without(double neutral) const {
    if (uniformValueOf(operands_[1]) == neutral) return operands_[0];
    return uniformValueOf(operands_[0]) == neutral ? operands_[1] : Value();
  }

  Value dropIdentity(ScalarOp op) const {
    const bool isBool = type_.dtype == DType::Bool;
    switch (op) {
      case ScalarOp::Cast: return operands_[0].dtype() == type_.dtype ? operands_[0] : Value();
      case ScalarOp::Mul: return without(1);
      case ScalarOp::Pow:
      case ScalarOp::Div: return uniformValueOf(operands_[1]) == 1 ? operands_[0] : Value();
      case ScalarOp::Add: return isFloat(type_.dtype) ? Value() : without(0);  // -0.0 + 0.0 is 0.0
      case ScalarOp::And: return isBool ? without(1) : Value();
      case ScalarOp::Or: return without(0);
      case ScalarOp::Select: {
        const std::optional<double> condition = uniformValueOf(operands_[0]);
        return condition ? operands_[*condition != 0 ? 1 : 2] : Value();
      }
      default: return {};
    }
  }

  Value computeBeforeBroadcast(const Attributes& step) const {
    IndexSet varying = 0;
    for (const Value operand : operands_) varying |= varyingAxes(operand);
    Shape small = type_.shape;
    for (size_t axis = 0; axis < small.size(); ++axis) {
      // A check over no elements never fails.
      const bool mustStay = std::holds_alternative<op::Assert>(step) && !provablyLess(0, small[axis]);
      if ((varying & indexBit(static_cast<int>(axis))) == 0 && !mustStay) small[axis] = 1;
    }
    if (small == type_.shape || !std::ranges::all_of(operands_, readableWhenEmpty)) return {};
    std::vector<Value> narrowed;
    narrowed.reserve(operands_.size());
    for (const Value operand : operands_) narrowed.push_back(reindex(operand, small, graph_.scope().indices(small)));
    return broadcastTo(graph_.add(step, narrowed, {type_.dtype, small}), type_.shape);
  }

  /// A view of one fixed place on an axis may point outside its operand when the view itself is empty.
  static bool readableWhenEmpty(Value operand) {
    const auto* view = operand.madeBy<op::Reindex>();
    if (view == nullptr) return true;
    for (size_t axis = 0; axis < view->index.size(); ++axis) {
      const Dim at = view->index[axis];
      if (at.indices() == 0 && isWithin(at, 0, operand.operand(0).shape()[axis]) != 1) return false;
    }
    return true;
  }

  Graph& graph_;
  const std::vector<Value>& operands_;
  const Type& type_;
};

}  // namespace

Value canonicalize(Graph& graph, const Attributes& attributes, const std::vector<Value>& operands, const Type& type) {
  if (const Value folded = foldSymbolic(graph, attributes, operands, type)) return folded;
  return std::visit(Canonicalizer(graph, operands, type), attributes);
}

}  // namespace vmx::compiler
