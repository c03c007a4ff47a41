#include "compiler/ir/symbolic.h"

#include <algorithm>
#include <array>
#include <unordered_map>

#include "compiler/ir/constants.h"
#include "compiler/ir/scoped_origins.h"
#include "compiler/shape/proof.h"

namespace vmx::compiler {
namespace {

using Elements = std::vector<Dim>;

/// It bounds the recursion. A longer computation of sizes is left to kernels.
constexpr size_t kMostSizeSteps = 512;

Dim magnitude(Dim x) { return max(x, -x); }

Dim divideTowardZero(Dim a, Dim b) {
  if (provablyNonNegative(a) && provablyNonNegative(b)) return floorDiv(a, b);
  const Dim quotient = floorDiv(magnitude(a), magnitude(b));
  return select(isEqual(isLess(a, 0), isLess(b, 0)), quotient, -quotient);
}

std::optional<Dim> applyExactly(ScalarOp op, const Elements& x, DType dtype) {
  const bool isBool = dtype == DType::Bool;
  switch (op) {
    case ScalarOp::Cast: return isBool ? isNot(isEqual(x[0], 0)) : x[0];
    case ScalarOp::Neg: return -x[0];
    case ScalarOp::Abs: return magnitude(x[0]);
    case ScalarOp::Add: return x[0] + x[1];
    case ScalarOp::Sub: return x[0] - x[1];
    case ScalarOp::Mul: return x[0] * x[1];
    case ScalarOp::Div: return divideTowardZero(x[0], x[1]);
    case ScalarOp::Min: return min(x[0], x[1]);
    case ScalarOp::Max: return max(x[0], x[1]);
    case ScalarOp::Equal: return isEqual(x[0], x[1]);
    case ScalarOp::Less: return isLess(x[0], x[1]);
    case ScalarOp::AtMost: return isAtMost(x[0], x[1]);
    case ScalarOp::Select: return select(x[0], x[1], x[2]);
    case ScalarOp::Not: return isBool ? std::optional(isNot(x[0])) : std::nullopt;
    case ScalarOp::And: return isBool ? std::optional(both(x[0], x[1])) : std::nullopt;
    case ScalarOp::Or: return isBool ? std::optional(either(x[0], x[1])) : std::nullopt;
    case ScalarOp::Xor: return isBool ? std::optional(isNot(isEqual(x[0], x[1]))) : std::nullopt;
    default: return std::nullopt;
  }
}

bool isSmall(const Shape& shape) { return isStatic(shape) && elementCount(shape).constant() <= kMaxSymbolicElements; }

/// Whether the result is one of the operands, or 0 or 1, so that it lies in int64 if they do.
bool onlyChooses(ScalarOp op) {
  return op != ScalarOp::Neg && op != ScalarOp::Abs && op != ScalarOp::Add && op != ScalarOp::Sub &&
         op != ScalarOp::Mul && op != ScalarOp::Div;
}

/// No model scales a size by this much. Hashes do, and the algebra would overflow as it rearranges their terms.
bool hasHugeFactor(Dim dim, DType dtype) {
  const int64_t limit = int64_t{1} << (dtype == DType::I32 ? 20 : 32);
  return std::ranges::any_of(termsOf(dim), [&](const Term& term) {
    return !term.factors.empty() && (term.coefficient > limit || term.coefficient < -limit);
  });
}

/// Whether it holds, at any depth, a number past all sizes. What is computed from sizes, such as bytes, would overflow.
bool hasHugeNumber(Dim dim) {
  if (dim.isConstant()) return false;
  const auto isHuge = [](const Term& term) {
    return term.coefficient > kMaxElements || term.coefficient < -kMaxElements;
  };
  bool found = std::ranges::any_of(termsOf(dim), isHuge);
  forEachAtom(dim, [&](const DimNode& atom) {
    for (const Dim operand : atom.operands) found = found || std::ranges::any_of(termsOf(operand), isHuge);
  });
  return found;
}

/// A number that wraps even for small inputs is no size. It throws SizeOverflow for one that leaves int64.
bool fitsAtOrdinarySizes(Dim dim, Interval range) {
  constexpr int64_t kOrdinarySize = 128;
  return std::ranges::all_of(std::array<int64_t, 2>{1, kOrdinarySize}, [&](int64_t size) {
    const int64_t value = substitute(dim, [&](const DimNode&) { return Dim(size); }).constant();
    return range.min <= value && value <= range.max;
  });
}

/// What must hold for a value to be a size. These become checks only once the whole value has been folded.
using Requirements = std::vector<Fact>;

class Folder {
 public:
  /// With `ifSize`, the result is a size, and may rest on the requirements that are added there.
  Folder(Graph& graph, const std::vector<Value>& operands, const Type& type, Requirements* ifSize = nullptr)
      : graph_(graph), operands_(operands), type_(type), ifSize_(ifSize) {}

  /// For a result of few elements.
  std::optional<Elements> foldElements(const Attributes& attributes,
                                       const std::function<std::optional<Elements>(Value)>& elementsOfOperand) {
    for (const Value operand : operands_) {
      auto elements = elementsOfOperand(operand);
      if (!elements) return std::nullopt;
      known_.push_back(std::move(*elements));
    }
    Elements result;
    for (int64_t i = 0; i < elementCount(type_.shape).constant(); ++i) {
      const auto element = std::visit([&](const auto& primitive) { return elementAt(primitive, i); }, attributes);
      if (!element) return std::nullopt;
      result.push_back(*element);
    }
    return result;
  }

  /// For a result of any size.
  std::optional<Dim> foldFormula(const Attributes& attributes) {
    Elements formulas;
    for (const Value operand : operands_) {
      const auto formula = formulaOf(operand);
      if (!formula) return std::nullopt;
      formulas.push_back(*formula);
    }
    if (const auto* view = std::get_if<op::Reindex>(&attributes)) return substituteIndices(formulas[0], view->index);
    if (std::holds_alternative<op::Reshape>(attributes)) {
      const Index axes = graph_.scope().indices(type_.shape);
      return substituteIndices(formulas[0], reshapeIndex(axes, type_.shape, operands_[0].shape()));
    }
    const auto* map = std::get_if<op::Map>(&attributes);
    if (map == nullptr || (map->op == ScalarOp::Div && !formulas[1].isConstant())) return std::nullopt;
    return apply(map->op, formulas);
  }

 private:
  /// Nothing if the result might wrap, which only a kernel does.
  std::optional<Dim> apply(ScalarOp op, const Elements& x) {
    const auto result = applyExactly(op, x, type_.dtype);
    if (!result || hasHugeNumber(*result) || (!onlyChooses(op) && hasHugeFactor(*result, type_.dtype)))
      return std::nullopt;
    const Interval range = rangeOf(type_.dtype);
    const Dim fits = both(isAtMost(range.min, *result), isAtMost(*result, range.max));
    if (ifSize_ == nullptr) return fits == 1 && staysInInt64(op, x, *result) ? result : std::nullopt;
    if (!fitsAtOrdinarySizes(*result, range)) return std::nullopt;
    if (fits == 1) return result;  // the VM checks for an overflow of int64
    if (type_.dtype != DType::I32 || fits == 0) return std::nullopt;
    ifSize_->push_back({fits, {"the size {} does not fit in int32", *result}});
    return result;
  }

  static bool staysInInt64(ScalarOp op, const Elements& x, Dim result) {
    if (onlyChooses(op) || result.isConstant()) return true;
    const auto canBeNegated = [](Dim operand) { return intervalOf(operand).min > Interval{}.min; };
    return cannotOverflow(result) && std::ranges::all_of(x, canBeNegated);
  }

  Index indexAt(int64_t offset) const { return unflatten(offset, type_.shape); }

  Elements operandsAt(int64_t offset) const {
    Elements x;
    for (const Elements& operand : known_) x.push_back(operand[offset]);
    return x;
  }

  /// The element of the first operand at an index that may be known only at run time.
  std::optional<Dim> lookUp(const Index& index) const {
    const Elements& table = known_[0];
    const Dim offset = flatten(index, operands_[0].shape());
    if (offset.isConstant()) {
      const bool inside = offset.constant() >= 0 && offset.constant() < std::ssize(table);
      return inside ? std::optional(table[offset.constant()]) : std::nullopt;
    }
    const Dim entry = entryAt(table, offset);
    return hasHugeNumber(entry) ? std::nullopt : std::optional(entry);
  }

  std::optional<Dim> elementAt(const op::Sizes& sizes, int64_t i) { return sizes.elements[i]; }
  std::optional<Dim> elementAt(const op::Formula& formula, int64_t i) {
    return substituteIndices(formula.element, indexAt(i));
  }
  std::optional<Dim> elementAt(const op::Map& map, int64_t i) { return apply(map.op, operandsAt(i)); }
  std::optional<Dim> elementAt(const op::Reshape&, int64_t i) {
    return i < std::ssize(known_[0]) ? std::optional(known_[0][i]) : std::nullopt;
  }
  std::optional<Dim> elementAt(const op::Reindex& view, int64_t i) {
    return lookUp(substituteIndices(view.index, indexAt(i)));
  }

  std::optional<Dim> elementAt(const op::Pad& pad, int64_t i) {
    const Dim inside = substituteIndices(pad.inside, indexAt(i));
    if (!inside.isConstant()) return std::nullopt;
    return inside == 1 ? lookUp(substituteIndices(pad.index, indexAt(i))) : known_[1][i];
  }

  std::optional<Dim> elementAt(const op::Gather& gather, int64_t i) {
    Index index = substituteIndices(gather.index, indexAt(i));
    for (size_t k = 0; k < gather.axes.size(); ++k) index[gather.axes[k]] = known_[k + 1][i];
    return lookUp(index);
  }

  std::optional<Dim> elementAt(const op::Concat& concat, int64_t i) {
    Index index = indexAt(i);
    size_t part = 0;
    for (; index[concat.axis].constant() >= operands_[part].size(concat.axis).constant(); ++part) {
      index[concat.axis] = index[concat.axis] - operands_[part].size(concat.axis);
    }
    return known_[part][flatten(index, operands_[part].shape()).constant()];
  }

  std::optional<Dim> elementAt(const op::Reduce& reduce, int64_t i) {
    const int64_t length = std::ssize(known_[0]) / elementCount(type_.shape).constant();
    if (length == 0) return std::nullopt;
    std::optional<Dim> total = known_[0][i * length];
    for (int64_t k = 1; k < length && total; ++k) total = apply(reduce.combine, {*total, known_[0][i * length + k]});
    return total;
  }

  std::optional<Dim> elementAt(const op::Assert& check, int64_t i) {
    const Elements x = operandsAt(i);
    Message failure("{}", check.parts[0]);
    for (size_t k = 1; k < check.parts.size(); ++k) failure.append(Message("{}{}", x[k + 1], check.parts[k]));
    if (x[1] == 0 && graph_.inNestedRegion()) return std::nullopt;
    if (ifSize_ != nullptr) {
      ifSize_->push_back({x[1], failure});
      return x[0];
    }
    const ScopedOrigins none(graph_, {});  // the message names its node already
    graph_.require(x[1], failure);
    return x[0];
  }

  std::optional<Dim> elementAt(const auto&, int64_t) { return std::nullopt; }

  Graph& graph_;
  const std::vector<Value>& operands_;
  const Type& type_;
  Requirements* ifSize_;
  std::vector<Elements> known_;
};

}  // namespace

Value foldSymbolic(Graph& graph, const Attributes& attributes, const std::vector<Value>& operands, const Type& type) {
  if (isFloat(type.dtype) || std::holds_alternative<op::Constant>(attributes) ||
      std::holds_alternative<op::Parameter>(attributes) || std::holds_alternative<op::Invoke>(attributes)) {
    return {};
  }
  try {
    if (isSmall(type.shape)) {
      if (auto elements = Folder(graph, operands, type).foldElements(attributes, elementsOf)) {
        return fromElements(graph, type, std::move(*elements));
      }
    }
    if (operands.empty()) return {};
    const auto formula = Folder(graph, operands, type).foldFormula(attributes);
    return formula ? graph.add(op::Formula{*formula}, {}, type) : Value();
  } catch (const SizeOverflow&) {  // tensor arithmetic wraps, which a kernel will do
    return {};
  }
}

std::optional<std::vector<Dim>> elementsAsSizes(Value value) {
  Requirements requirements;
  std::unordered_map<Value, std::optional<Elements>> folded;
  const std::function<std::optional<Elements>(Value)> fold = [&](Value tensor) -> std::optional<Elements> {
    if (auto known = elementsOf(tensor)) return known;
    if (const auto known = folded.find(tensor); known != folded.end()) return known->second;
    const Op& op = tensor.op();
    if (isFloat(tensor.dtype()) || !isSmall(tensor.shape()) || op.operands.empty() || folded.size() > kMostSizeSteps) {
      return std::nullopt;
    }
    folded[tensor] = std::nullopt;
    return folded[tensor] =
               Folder(tensor.graph(), op.operands, tensor.type(), &requirements).foldElements(op.attributes, fold);
  };
  try {
    std::optional<Elements> elements = fold(value);
    if (!elements) return std::nullopt;
    for (const Fact& required : requirements) value.graph().require(required.condition, required.failure);
    return simplify(std::move(*elements));
  } catch (const SizeOverflow&) {
    return std::nullopt;
  }
}

}  // namespace vmx::compiler
