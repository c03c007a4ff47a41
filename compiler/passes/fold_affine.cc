// Sums of products with constant weights take in the steps after them that scale and shift each channel by constants: a
// bias, a batch norm, a learned gain. The scales go into the weights, and the shifts become one. The pass only
// describes the new weights; constant folding computes them.

#include <cmath>

#include "compiler/emit/evaluate.h"
#include "compiler/ir/arithmetic.h"
#include "compiler/ir/constants.h"
#include "compiler/ir/quantized.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ir/views.h"
#include "compiler/passes/passes.h"

namespace vmx::compiler {
namespace {

/// sums * scale + shift. The last two are static vectors along the last axis, or missing.
struct Affine {
  Value sums;
  Value scale;
  Value shift;
  std::vector<const Origin*> origins;
};

/// The static vector that `value` repeats along all axes but the last, if there is one.
Value perChannel(Value value) {
  if (!value.size(-1).isConstant()) return {};
  const Value vector = repeatedPart(value, value.rank() - 1);
  return vector && vector.op().isStatic ? vector : Value();
}

/// The windows times the weights, if `sums` adds up such products with the channels innermost.
Value depthwiseTerms(Value sums) {
  const auto* reduce = sums.madeBy<op::Reduce>();
  if (reduce == nullptr || reduce->combine != ScalarOp::Add || sums.rank() == 0 || sums.dtype() != DType::F32)
    return {};
  const auto* view = sums.operand(0).madeBy<op::Reindex>();
  if (view == nullptr || view->index.empty()) return {};
  const Value terms = sums.operand(0).operand(0);
  const auto* product = terms.madeBy<op::Map>();
  if (product == nullptr || product->op != ScalarOp::Mul || terms.size(-1) != sums.size(-1) ||
      view->index.back() != sums.graph().scope().index(sums.rank() - 1, sums.size(-1))) {
    return {};
  }
  const Value weights = terms.operand(1);
  return weights.madeBy<op::Reindex>() != nullptr && weights.operand(0).op().isStatic ? terms : Value();
}

bool hasConstantWeights(Value sums) {
  return sums.madeBy<op::Conv>() != nullptr ? isFloat(sums.dtype()) && sums.operand(1).op().isStatic
                                            : static_cast<bool>(depthwiseTerms(sums));
}

Value scaled(Value sums, Value scale) {
  Graph& graph = sums.graph();
  if (const Value terms = depthwiseTerms(sums)) {
    const Value view = sums.operand(0);
    const Value moved = graph.add(view.op().attributes, {terms.operand(0) * (terms.operand(1) * scale)}, view.type());
    return graph.add(sums.op().attributes, {moved}, sums.type());
  }
  const Value panels = sums.operand(1);
  const Value factors = pad(
      reshape(scale, {panels.size(0), floorDiv(scale.count(), panels.size(0))}), replaced(panels.shape(), 2, 1),
      [&](const Index& at) { return Index{at[0], at[1] * panels.size(3) + at[3]}; }, scalar(graph, DType::F32, 0));
  return graph.add(sums.op().attributes, {sums.operand(0), panels * factors}, sums.type());
}

/// What a view repeats.
Value sourceOf(Value value) { return value.op().is<op::Reindex>() ? value.operand(0) : value; }

/// The static factors and divisors of a graph, with their elements.
class Factors {
 public:
  explicit Factors(const Graph& graph) {
    constexpr int64_t kMostChannels = 1 << 16;
    std::vector<Value> computed;
    forEachOp(graph.body(), [&](const Op& op) {
      if (op.isStatic || !op.is<op::Map>() || op.result().dtype() != DType::F32) return;
      if (!isMap(op.result(), ScalarOp::Mul) && !isMap(op.result(), ScalarOp::Div)) return;
      for (const Value operand : op.operands) {
        const Value source = sourceOf(operand);
        if (!source.op().isStatic || source.count().constant() > kMostChannels) continue;
        const auto* known = source.madeBy<op::Constant>();
        if (elements_.emplace(source, known != nullptr ? known->data : Blob()).second && known == nullptr)
          computed.push_back(source);
      }
    });
    const std::vector<Blob> results = evaluateStatic(computed);
    for (size_t i = 0; i < computed.size(); ++i) elements_[computed[i]] = results[i];
  }

  /// A factor that is infinite or NaN would not give the same on the terms as on their sum.
  bool isOrdinary(Value operand, bool divides) const {
    const auto known = elements_.find(sourceOf(operand));
    if (known == elements_.end()) return false;
    for (size_t i = 0; i < known->second.bytes.size() / sizeof(float); ++i) {
      const auto number = known->second.element<float>(i);
      if (!std::isfinite(divides ? 1 / number : number)) return false;
    }
    return true;
  }

 private:
  std::unordered_map<Value, Blob> elements_;
};

/// `affine`, followed by `op` with the constants on the right.
Affine followedBy(Affine affine, ScalarOp op, Value constants) {
  if (op == ScalarOp::Add || op == ScalarOp::Sub) {
    if (op == ScalarOp::Sub) constants = -constants;
    affine.shift = affine.shift ? affine.shift + constants : constants;
    return affine;
  }

  affine.scale = map(op, {affine.scale ? affine.scale : fullLike(constants, 1), constants});
  if (affine.shift) affine.shift = map(op, {affine.shift, constants});
  return affine;
}

}  // namespace

void foldAffineSteps(Graph& graph) {
  bool hasWork = false;
  forEachOp(graph.body(),
            [&](const Op& op) { hasWork = hasWork || (op.types.size() == 1 && hasConstantWeights(op.result())); });
  if (!hasWork) return;

  const Users users(graph);
  const Factors factors(graph);
  std::unordered_map<Value, Affine> known;  // by old value
  Rewriter::run(graph, [&](const Op& old, Value rebuilt, const Rewriter& rewriter) {
    if (hasConstantWeights(rebuilt)) known[old.result()] = {.sums = rebuilt, .origins = old.origins};
    const auto* step = old.as<op::Map>();
    if (step == nullptr || old.operands.size() != 2) return Value();
    const bool isSwapped = (step->op == ScalarOp::Add || step->op == ScalarOp::Mul) && !known.contains(old.operands[0]);
    const Value x = old.operands[isSwapped ? 1 : 0];
    if (!known.contains(x) || users.of(x).size() != 1) return Value();
    const Value other = old.operands[isSwapped ? 0 : 1];
    const bool shifts = step->op == ScalarOp::Add || step->op == ScalarOp::Sub;
    const bool scales = step->op == ScalarOp::Mul || step->op == ScalarOp::Div;
    if (!shifts && !(scales && factors.isOrdinary(other, step->op == ScalarOp::Div))) return Value();
    const Value constants = perChannel(rewriter(other));
    if (!constants) return Value();
    Affine affine = followedBy(known.at(x), step->op, constants);
    affine.origins.insert(affine.origins.end(), old.origins.begin(), old.origins.end());
    known[old.result()] = affine;
    graph.setOrigins(affine.origins);
    const Value sums = affine.scale ? scaled(affine.sums, affine.scale) : affine.sums;
    return affine.shift ? sums + affine.shift : sums;
  });
}

}  // namespace vmx::compiler
