// The ExprEvaluator's expressions of elements.

#include <algorithm>

#include "compiler/codegen/elements.h"
#include "compiler/codegen/expr_evaluator.h"
#include "compiler/codegen/long_sum.h"
#include "compiler/shape/proof.h"

namespace vmx::compiler {
namespace {

/// Whether the condition holds for all values of a loop variable between two for which it does.
bool holdsOnAnInterval(Dim condition, int position) {
  if (!condition.uses(position)) return true;
  if (condition.kind() == DimKind::Min) {
    return std::ranges::all_of(condition.operands(), [&](Dim part) { return holdsOnAnInterval(part, position); });
  }
  const Dim comparison = condition.kind() == DimKind::Less ? condition : isNot(condition);
  return comparison.kind() == DimKind::Less &&
         std::ranges::all_of(comparison.operands(), [&](Dim side) { return linearIn(side, position).has_value(); });
}

}  // namespace

Val ExprEvaluator::operator()(Expr expr) {
  return cached(expr, expr->indices, [&] { return computeExpr(expr); });
}

void ExprEvaluator::store(const Store& store) {
  storeAt(buffer(store.buffer), store.offset, encode((*this)(store.value), store.value->dtype));
}

Val ExprEvaluator::computeExpr(Expr expr) {
  switch (expr->kind) {
    case ExprKind::Literal: return literal(code_, expr->dtype, expr->bits);
    case ExprKind::Size: return convert((*this)(expr->dims[0]), registerKindOf(expr->dtype));
    case ExprKind::Load: return decode(computeLoad(expr), expr->dtype);
    case ExprKind::Guard: return computeGuard(expr);
    case ExprKind::Assert: return computeAssert(expr);
    case ExprKind::Reduce: return partOfReduction(expr, 0, (*this)(expr->dims[0]));
    case ExprKind::Result: return variable(position::kResult);
    case ExprKind::Apply: {
      std::vector<Val> operands;
      for (Expr operand : expr->operands) operands.push_back((*this)(operand));
      return applyScalarOp(expr->op, operands, expr->operands.back()->dtype, expr->dtype);
    }
    case ExprKind::Remember: {
      const Val value = (*this)(expr->operands[0]);
      withoutMask([&] { storeAt(scratch_, expr->dims[0], value); });
      return value;
    }
    case ExprKind::Recall: {
      (*this)(expr->operands[0]);
      Val value;
      withoutMask([&] { value = loadAt(scratch_, registerKindOf(expr->dtype), expr->dims[0]); });
      return value;
    }
  }
  throw InternalError("unknown kind of expression");
}

Val ExprEvaluator::computeLoad(Expr expr) {
  const Kind kind = memoryKindOf(expr->dtype);
  Val base = buffer(expr->slot);
  for (size_t k = 0; k < expr->operands.size(); ++k) {
    const Val position = (*this)(expr->operands[k]);
    base = advance(base, position * (*this)(expr->dims[k + 1]), kind);
  }
  if (base.lanes() == 1) return loadAt(base, kind, expr->dims[0]);
  return load(advance(base, (*this)(expr->dims[0]), kind), kind, base.lanes(), mask());
}

Val ExprEvaluator::computeGuard(Expr expr) {
  const Val otherwise = (*this)(expr->operands[1]);
  const Variable value(splat(otherwise, varies(expr->indices) ? lanes().count : 1));
  auto inGeneral = [&] {
    const Val holds = condition(expr->dims[0]);
    where(holds, [&] {
      const Val inside = (*this)(expr->operands[0]);
      value.set(holds.lanes() == 1 ? inside : select(holds, inside, otherwise));
    });
  };
  // Most vectors of a padded row lie wholly inside, which two scalar tests tell.
  if (code_.backend() == Backend::Cpu && varies(expr->dims[0].indices()) && !mask().exists() &&
      expr->operands[0]->kind == ExprKind::Load && holdsOnAnInterval(expr->dims[0], lanes().position)) {
    Val isInside = code_.integer(1, Kind::Bool);
    for (const int lane : {0, lanes().count - 1}) {
      at(lanes().position, lanes().first + lane, [&] { isInside = isInside & condition(expr->dims[0]); });
    }
    code_.when(isInside, [&] { inBlock([&] { value.set((*this)(expr->operands[0])); }); }, [&] { inBlock(inGeneral); });
  } else {
    inGeneral();
  }
  return value.get();
}

void ExprEvaluator::where(Val holds, const Body& body) {
  if (holds.lanes() == 1) return code_.when(holds, [&] { inBlock(body); });
  // What all lanes share is computed without a mask, so at least one lane must want it.
  Lanes narrowed = lanes();
  narrowed.mask = mask().exists() ? mask() & holds : holds;
  code_.when(~equal(laneBits(narrowed.mask), 0), [&] { inFrame({.lanes = narrowed}, body); });
}

void ExprEvaluator::withoutMask(const Body& body) {
  Lanes all = lanes();
  all.mask = {};
  inFrame({.lanes = all}, body);
}

Val ExprEvaluator::failingLanes(Expr assertion) {
  const Val fails = ~(*this)(assertion->operands[1]);
  return laneBits(varies(assertion->indices) ? maskedOr(splat(fails, lanes().count), 0) : fails);
}

void ExprEvaluator::storeShown(Expr assertion, Val failing, Val faultValues) {
  inBlock([&] {
    for (size_t k = 2; k < assertion->operands.size(); ++k) {
      const Val shown = laneOf((*this)(assertion->operands[k]), countTrailingZeros(failing));
      compiler::store(advance(faultValues, k - 2, Kind::I64), shown);
    }
  });
}

Val ExprEvaluator::partOfReduction(Expr expr, Val begin, Val end) {
  const Val totals = totalsInLanes(expr, begin, end);
  if (varies(expr->indices)) return totals;
  return foldLanes(totals, [&](Val a, Val b) { return combined(expr->op, expr->dtype, a, b); });
}

Val ExprEvaluator::totalsInLanes(Expr expr, Val partBegin, Val partEnd) {
  Expr body = expr->operands[0];
  const Shape& extents = expr->dims;
  const int last = static_cast<int>(extents.size()) - 1;
  // Where the lanes hold different results, each adds up its own. Otherwise they share out the last reduced axis.
  const bool acrossLanes = varies(expr->indices);
  const int vectorLanes = acrossLanes ? lanes().count : lanesFor(extents[last]);
  // Several vectors at a time keep the additions from waiting for one another.
  constexpr int kChains = 4;
  const int wide = vectorLanes * kChains;
  const int count = !acrossLanes && widest_ > 1 && floorMod(extents[last], wide) == 0 ? wide : vectorLanes;
  // The blocks of a long sum overlap by themselves, so only other reductions take the cost of a second loop.
  const bool startsWide = count != wide && widest_ > 1 && expr->op != ScalarOp::Add &&
                          code_.backend() == Backend::Cpu && !provablyLess(extents[last], wide * kChains);
  auto combine = [&](Val a, Val b) { return combined(expr->op, expr->dtype, a, b); };
  const Val identity = neutralElement(code_, expr->op, expr->dtype);
  const Val neutral = splat(identity, count);

  hoist(body, indexBit(position::kGathered) - indexBit(position::kReduction));
  // Takes all whole wide vectors, and says where they end.
  auto addWide = [&](const Variable& total, Val begin, Val end) {
    const Val wideEnd = end & -wide;
    code_.when(begin < wideEnd, [&] {
      const Variable totals(splat(identity, wide));
      code_.loop(begin, wideEnd, wide, [&](Val first) {
        atLanes({.position = position::kReduction + last, .extent = extents[last], .lanes = wide}, first, {},
                [&] { totals.set(combine(totals.get(), (*this)(body))); });
      });
      total.set(foldLanes(totals.get(), combine, count));
    });
    return max(wideEnd, begin);
  };
  const std::function<Val(int)> totalFrom = [&](int axis) {
    const int position = position::kReduction + axis;
    const bool takesLanes = axis == last && !acrossLanes;
    auto totalBetween = [&](Val begin, Val end) {
      const Variable total(neutral);
      auto add = [&](Val part) { total.set(combine(total.get(), part)); };
      if (takesLanes) {
        if (startsWide) begin = addWide(total, begin, end);
        forLanes({position, extents[axis], begin, end, count}, {}, [&](Val) { add(maskedOr((*this)(body), neutral)); });
      } else {
        code_.loop(begin, end, 1, [&](Val step) {
          at(position, step, [&] { add(axis == last ? (*this)(body) : totalFrom(axis + 1)); });
        });
      }
      return total.get();
    };
    const Val begin = (axis == 0 ? partBegin : 0).as(code_, Kind::I64);
    const Val end = axis == 0 ? partEnd : (*this)(extents[axis]);
    const int64_t block = kTermsInBlock * (takesLanes ? count : 1);
    if (expr->op != ScalarOp::Add || !isFloat(expr->dtype) || provablyAtMost(extents[axis], block)) {
      return totalBetween(begin, end);
    }
    const LongSum sum(neutral);
    code_.loop(begin, end, block, [&](Val first) { sum.add(totalBetween(first, min(first + block, end))); });
    return sum.get();
  };
  return foldLanes(totalFrom(0), combine, vectorLanes);
}

}  // namespace vmx::compiler
