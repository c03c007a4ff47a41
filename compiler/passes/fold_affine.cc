// Convolutions with constant weights take in the steps after them that scale and shift each channel by constants: a
// bias, a batch norm, a learned gain. The scales go into the weights, and the shifts become one. The pass only
// describes the new weights; constant folding computes them.

#include <cmath>

#include "compiler/ir/arithmetic.h"
#include "compiler/ir/constants.h"
#include "compiler/ir/quantized.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ir/views.h"
#include "compiler/passes/passes.h"

namespace vmx::compiler {
namespace {

/// sums * scale + shift. The last two are static vectors along the channels, or missing.
struct Affine {
  Value sums;
  Value scale;
  Value shift;
  std::vector<const Origin*> origins;
};

/// The static vector that `value` repeats along all axes but its channels, if there is one.
Value perChannel(Value value) {
  if (!value.size(1).isConstant()) return {};
  const Value vector = repeatedPart(value, 1);
  return vector && vector.op().isStatic ? vector : Value();
}

Value alongAxis(Value vector, const Shape& shape, int axis) {
  return reindex(vector, shape, [&](const Index& at) { return Index{at[axis]}; });
}

/// A convolution of two quantised operands keeps its weights as they are, for the integer kernels.
bool hasConstantWeights(Value sums) {
  return sums.op().is<op::Conv>() && sums.dtype() == DType::F32 && sums.operand(1).op().isStatic &&
         !(isEncoded(sums.operand(0)) && isEncoded(sums.operand(1)));
}

Value scaled(Value sums, Value scale) {
  op::Conv conv = *sums.madeBy<op::Conv>();
  conv.declared = DType::None;  // the new weights may not fit that
  const Value weights = sums.operand(1);
  const Value factors = alongAxis(scale, weights.shape(), 0);
  std::optional<Encoding> encoding = encodingOf(weights);
  if (encoding) encoding->scale = encoding->scale * factors;
  return sums.graph().add(conv, {sums.operand(0), encoding ? dequantize(*encoding) : weights * factors}, sums.type());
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
    const std::vector<Blob> results = graph.evaluate(computed);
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
    return affine.shift ? sums + alongAxis(affine.shift, sums.shape(), 1) : sums;
  });
}

}  // namespace vmx::compiler
