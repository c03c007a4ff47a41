// A float16 operator is computed in float32, and the next one takes that result unrounded, as on ONNX Runtime's CPU.
// Models rely on it: the squares in a spelled-out layer norm overflow float16 from 256 on.
//
// A value is rounded where the model casts it to float16, and for users that need its bits: outputs, the results of
// branches and loops, and an application's operators.

#include <algorithm>
#include <unordered_map>

#include "compiler/ir/arithmetic.h"
#include "compiler/ir/rewrite.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/projection.h"

namespace vmx::compiler {
namespace {

bool isHalf(Value value) { return value.dtype() == DType::F16; }

class HalfWidener {
 public:
  explicit HalfWidener(Graph& graph) : graph_(graph), users_(graph) {}

  Value rewrite(const Op& old, const Rewriter& rewriter) {
    if (const auto* map = old.as<op::Map>()) return rewriteMap(old, map->op, rewriter);
    if (const auto* matmul = old.as<op::MatMul>()) return declaringHalves(old, *matmul, rewriter);
    if (const auto* conv = old.as<op::Conv>()) return declaringHalves(old, *conv, rewriter);
    if (isHalf(old.result()) && movesUnroundedElements(old)) unrounded_[old.result()] = inFloat32(old, rewriter);
    return {};
  }

 private:
  Value rewriteMap(const Op& old, ScalarOp op, const Rewriter& rewriter) {
    const bool givesHalf = isHalf(old.result());
    if (op == ScalarOp::RoundToHalf) return cast(rewriter(old.operands[0]), DType::F16);
    if (op == ScalarOp::Bitcast || (!givesHalf && !isHalf(old.operands.back()))) {
      return {};
    }
    const Value result = inFloat32(old, rewriter);
    if (!givesHalf) return result;
    unrounded_[old.result()] = result;
    // A cast from float64 would round twice on the way through float32.
    return op == ScalarOp::Cast ? Value() : cast(result, DType::F16);
  }

  /// Records the type that the model multiplies in, which the new operands no longer show.
  template <typename Primitive>
  Value declaringHalves(const Op& old, Primitive primitive, const Rewriter& rewriter) const {
    if (sourceTypeOf(old.operands[0]) != DType::F16 || sourceTypeOf(old.operands[1]) != DType::F16) return {};
    primitive.declared = DType::F16;
    return graph_.add(primitive, {rewriter(old.operands[0]), rewriter(old.operands[1])}, old.result().type());
  }

  bool movesUnroundedElements(const Op& op) const {
    if (op.is<op::Reshape, op::Reindex, op::Gather, op::Assert>()) return unrounded_.contains(op.operands[0]);
    if (!op.is<op::Pad, op::Concat, op::Scatter>()) return false;
    // A cache that goes in and out as float16 is not copied to float32 for the sake of its new rows.
    const auto handsOut = [](const Op* user) { return user->is<op::Output>() || !user->regions.empty(); };
    const auto isUnrounded = [&](Value part) { return unrounded_.contains(part) && !part.op().isStatic; };
    const auto isRounded = [&](Value part) { return isHalf(part) && !unrounded_.contains(part); };
    return std::ranges::any_of(op.operands, isUnrounded) &&
           !(std::ranges::any_of(op.operands, isRounded) && std::ranges::any_of(users_.of(op.result()), handsOut));
  }

  Value inFloat32(const Op& old, const Rewriter& rewriter) const {
    std::vector<Value> operands;
    for (const Value operand : old.operands) {
      const auto unrounded = unrounded_.find(operand);
      const Value given = unrounded != unrounded_.end() ? unrounded->second : rewriter(operand);
      operands.push_back(isHalf(given) ? cast(given, DType::F32) : given);
    }
    const Value result = old.result();
    return graph_.add(old.attributes, operands, {isHalf(result) ? DType::F32 : result.dtype(), result.shape()});
  }

  Graph& graph_;
  Users users_;
  std::unordered_map<Value, Value> unrounded_;  // for old float16 values, new float32 ones
};

}  // namespace

void keepFloat32(Graph& graph) {
  bool hasHalves = false;
  forEachOp(graph.body(), [&](const Op& op) { hasHalves = hasHalves || std::ranges::any_of(op.results(), isHalf); });
  if (!hasHalves) return;
  HalfWidener widener(graph);
  Rewriter::run(graph, [&](const Op& old, Value, const Rewriter& rewriter) { return widener.rewrite(old, rewriter); });
}

}  // namespace vmx::compiler
