#include "compiler/cuda/attention.h"

#include <algorithm>
#include <numbers>

#include "compiler/codegen/math.h"
#include "compiler/cuda/rewriting.h"

namespace vmx::compiler::cuda {
namespace {

/// A model in 16 bits rounds its probabilities; leaving that out only makes the result more exact.
bool isProbability(Expr node) {
  const bool isCast = isApplied(node, ScalarOp::Cast) && isFloat(node->dtype) && bitsOf(node->dtype) >= 16;
  return isCast ? isProbability(node->operands[0]) : node->kind == ExprKind::Result;
}

bool isZeroForNan(Expr node) {
  if (isApplied(node, ScalarOp::Cast) && node->dtype == DType::F32) node = node->operands[0];
  if (!isApplied(node, ScalarOp::Select) || !isApplied(node->operands[0], ScalarOp::Not)) return false;
  Expr test = node->operands[0]->operands[0];
  Expr zero = node->operands[1];
  return isApplied(test, ScalarOp::Equal) && std::ranges::all_of(test->operands, isProbability) &&
         zero->kind == ExprKind::Literal && zero->bits == 0 && isProbability(node->operands[2]);
}

/// The narrowest type that loses nothing of the operands, or else the one that was asked for.
Precision precisionFor(const AttentionSpec& attention, Precision asked) {
  auto areAll = [&](DType dtype) {
    return std::ranges::all_of(std::array{attention.query, attention.key, attention.value}, [&](Expr operand) {
      return isApplied(operand, ScalarOp::Cast) && operand->operands[0]->dtype == dtype;
    });
  };
  return areAll(DType::F16) ? Precision::F16 : areAll(DType::BF16) ? Precision::Bf16 : asked;
}

}  // namespace

Weights weightsOf(const AttentionSpec& attention) {
  if (isProbability(attention.weight)) return Weights::Probabilities;
  return isZeroForNan(attention.weight) ? Weights::ZeroForNan : Weights::Other;
}

RunningSoftmax::RunningSoftmax(Code& code, bool isExact)
    : isExact_(isExact), peak_(code.real(kLowest)), total_(code.real(0)) {}

Val RunningSoftmax::raiseTo(Val peak) const {
  const Val old = peak_.get();
  peak_.set(max(peak, old));
  const Val factor = exponentialOf(old);
  total_.set(total_.get() * factor);
  return factor;
}

Val RunningSoftmax::exponentialOf(Val score) const {
  const Val peak = peak_.get();
  const Val below = score - select(equal(peak, kLowest), 0, peak);
  if (isExact_) return math::expBelowOne(below);
  return assembly(score.code(), "ex2.approx.ftz.f32 $0, $1;", std::array{Kind::F32},
                  std::array{below * std::numbers::log2e}, Effect::None)[0];
}

Val normalized(Evaluator& e, const AttentionSpec& attention, Val sum, Val total) {
  const Weights weights = weightsOf(attention);
  if (weights == Weights::Other) return sum;
  const Val isDefined = weights == Weights::ZeroForNan ? total > 0 : e(attention.keys) > 0;
  return select(isDefined, sum * (1 / total), 0);
}

Val evaluateWith(Evaluator& e, Expr expr, Val value) {
  Val result;
  e.withResult(value, [&] { result = e(expr); });
  return result;
}

std::vector<Stage> planStages(const AttentionSpec& attention, const StageContext& context) {
  constexpr int64_t kFewestQueriesForTiles = 5;
  std::vector<Stage> split = splitKeyStages(attention, context);
  if (!obstacleToFlash(attention, context.precision).empty()) return split;
  const Stage flash = flashStage(attention, operandsFor(precisionFor(attention, context.precision)), context.scope);
  return eitherOf(isLess(attention.queries, kFewestQueriesForTiles), split, {flash});
}

}  // namespace vmx::compiler::cuda
