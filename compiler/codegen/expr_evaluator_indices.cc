// The ExprEvaluator's index arithmetic and memory access.

#include <algorithm>

#include "compiler/codegen/expr_evaluator.h"
#include "compiler/shape/proof.h"

namespace vmx::compiler {

Val ExprEvaluator::operator()(Dim dim) {
  if (dim.isConstant()) return code_.integer(dim.constant());
  if (dim.indices() != 0) return cached(dim.node(), dim.indices(), [&] { return computeDim(*dim.node()); });
  if (const auto known = constants_.find(dim); known != constants_.end()) return known->second;
  Val value;
  code_.atEntry([&] { value = computeDim(*dim.node()); });
  return constants_[dim] = value;
}

Val ExprEvaluator::condition(Dim dim) { return convert((*this)(dim), Kind::Bool); }

Val ExprEvaluator::computeDim(const DimNode& node) {
  std::vector<Val> of;
  if (node.kind != DimKind::Index) {
    for (const Dim operand : node.operands) of.push_back((*this)(operand));
  }
  switch (node.kind) {
    case DimKind::Index: return variable(node.number);
    case DimKind::Div: return floorDivide(node.operands[0], node.operands[1]);
    case DimKind::Min: return min(of[0], of[1]);
    case DimKind::Max: return max(of[0], of[1]);
    case DimKind::Less: return convert(of[0] < of[1], Kind::I64);
    case DimKind::Equal: return convert(equal(of[0], of[1]), Kind::I64);
    case DimKind::Select: return select(convert(of[0], Kind::Bool), of[1], of[2]);
    case DimKind::Broadcast:
      for (const Val size : std::span(of).subspan(1)) of[0] = select(equal(of[0], 1), size, of[0]);
      return of[0];
    case DimKind::Sum: break;
    default: throw InternalError("{} is not an argument of the kernel", Dim(node));
  }

  // Outer loops' terms are added first and the lanes' last, so that LLVM can hoist the most.
  std::vector<std::pair<IndexSet, Val>> products;
  for (const Term& term : node.terms) {
    Term invariant = {term.coefficient, {}};
    std::vector<const DimNode*> varying;
    for (const DimNode* factor : term.factors) (factor->indices == 0 ? invariant.factors : varying).push_back(factor);
    if (node.indices == 0) std::swap(invariant.factors, varying);
    Val product = (*this)(sumOf({invariant}));
    IndexSet indices = 0;
    for (const DimNode* factor : varying) {
      product = product * (*this)(Dim(*factor));
      indices |= factor->indices;
    }
    products.emplace_back(varies(indices) ? ~IndexSet{0} : indices, product);
  }
  std::ranges::stable_sort(products, {}, &std::pair<IndexSet, Val>::first);
  Val total = products[0].second;
  for (const auto& [indices, product] : std::span(products).subspan(1)) total = total + product;
  return total;
}

Val ExprEvaluator::floorDivide(Dim a, Dim b) {
  const Val x = (*this)(a);
  const Val y = (*this)(b);
  if (provablyNonNegative(a) && provablyNonNegative(b)) {
    constexpr int64_t kLargestNarrow = 0xFFFFFFFF;  // vectors of 32 bits divide by constants far faster
    if (x.lanes() > 1 && provablyAtMost(a, kLargestNarrow) && provablyAtMost(b, kLargestNarrow)) {
      return convert(divideUnsigned(convert(x, Kind::I32), convert(max(y, 1), Kind::I32)), Kind::I64, true);
    }
    return divideUnsigned(x, max(y, 1));
  }
  const Val negates = equal(y, -1);
  const Val divisor = select(equal(y, 0) | negates, 1, y);
  const Val remainder = x % divisor;
  const Val roundedUp = convert(~equal(remainder, 0) & ((remainder ^ divisor) < 0), Kind::I64);
  const Val quotient = x / divisor - roundedUp;
  return select(negates, -x, quotient);
}

std::optional<ExprEvaluator::Strided> ExprEvaluator::stridedLanes(Dim offset) {
  const Lanes along = lanes();
  if (const auto linear = linearIn(offset, along.position)) {
    const Val base = (*this)(linear->base);
    return Strided{base + (*this)(linear->stride) * along.first, linear->stride};
  }
  // A vector starts at a multiple of its length, so a division by a multiple of that is the same in all its lanes.
  const Dim vector = scope_.index(position::kTemporary, ceilDiv(along.extent, along.count));
  const Dim lane = scope_.index(position::kTemporary + 1, along.count);
  const auto linear =
      linearIn(substituteIndex(offset, along.position, vector * along.count + lane), position::kTemporary + 1);
  if (!linear || linear->stride.uses(position::kTemporary)) return std::nullopt;
  Val first;
  at(position::kTemporary, divideUnsigned(along.first, along.count), [&] { first = (*this)(linear->base); });
  return Strided{first, linear->stride};
}

Val ExprEvaluator::loadAt(Val base, Kind kind, Dim offset) {
  if (!varies(offset.indices())) return load(advance(base, (*this)(offset), kind), kind);
  const int count = lanes().count;
  const std::optional<Strided> strided = stridedLanes(offset);
  if (!strided || (strided->stride != 0 && strided->stride != 1)) {
    if (const Val shuffled = loadWithoutGather(base, kind, offset); shuffled.exists()) return shuffled;
  }
  if (!strided) return load(advance(base, (*this)(offset), kind), kind, count, mask());

  const Val first = advance(base, strided->first, kind);
  if (strided->stride == 0) return load(first, kind);
  if (strided->stride == 1) return loadRun({base, offset, first}, kind);
  const Val stride = (*this)(strided->stride);
  auto gathered = [&] {
    return load(advance(first, stride * code_.laneNumbers(count, Kind::I64), kind), kind, count, mask());
  };
  if (strided->stride.isConstant() || !containsKind(strided->stride, DimKind::Equal)) return gathered();

  // The stride of a broadcast that is decided at run time.
  const Variable loaded(splat(code_.integer(0, kind), count));
  code_.when(
      equal(stride, 1), [&] { loaded.set(loadRun({base, offset, first, isEqual(strided->stride, 1)}, kind)); },
      [&] { code_.when(equal(stride, 0), [&] { loaded.set(load(first, kind)); }, [&] { loaded.set(gathered()); }); });
  return loaded.get();
}

void ExprEvaluator::storeAt(Val base, Dim offset, Val value) {
  const Kind kind = value.kind();
  if (!varies(offset.indices())) return compiler::store(advance(base, (*this)(offset), kind), laneOf(value, 0));
  const std::optional<Strided> strided = stridedLanes(offset);
  value = splat(value, lanes().count);
  if (strided && strided->stride == 1) return storeRun({base, offset, advance(base, strided->first, kind)}, value);
  compiler::store(advance(base, (*this)(offset), kind), value, mask());
}

}  // namespace vmx::compiler
