#include "compiler/onnx/ops/ml/scores.h"

#include <numbers>

#include "compiler/ir/selection.h"
#include "compiler/onnx/ops/floats.h"

namespace vmx::compiler {
namespace {

/// By Winitzki's approximation of the inverse error function, as in ONNX Runtime.
Value probit(Value p) {
  constexpr double kA = 0.147;
  constexpr double kRoughPi = 3.14159;
  const Value x = 2 * p - 1;
  const Value logarithm = log((1 - x) * (1 + x));
  const Value middle = 2 / (kRoughPi * kA) + 0.5 * logarithm;
  const Value size = std::numbers::sqrt2 * sqrt(sqrt(middle * middle - logarithm / kA) - middle);
  return where(x < 0, -size, size);
}

/// A softmax in which a score of 0 stays 0.
Value softmaxOfOthers(Value scores) {
  constexpr double kLargestZero = 1e-7;
  const Value peak = reduce(ScalarOp::Max, scores, {1}, true);
  const Value counts = abs(scores) > kLargestZero;
  const Value powers = where(counts, exp(scores - peak), 0);
  return where(counts, powers, scores * exp(-peak)) / sum(powers, {1}, true);
}

}  // namespace

Value rowsOf(const Node& node, Value x) {
  if (x.rank() != 1 && x.rank() != 2) node.fail({"its input has shape {}, but needs rank 1 or 2", x.shape()});
  return x.rank() == 1 ? unsqueeze(x, {0}) : x;
}

Value floatsOf(const Node& node, std::string_view name) { return vectorOf(node.graph(), DType::F32, node.reals(name)); }

Value transformed(const Node& node, Value scores, std::string_view name) {
  if (name == "PROBIT") return probit(scores);
  if (name != "NONE" && name != "LOGISTIC" && name != "SOFTMAX" && name != "SOFTMAX_ZERO")
    node.fail({"there is no post_transform '{}'", name});
  if (name == "NONE" || scores.size(1) == 1) return scores;
  return name == "LOGISTIC" ? sigmoid(scores) : name == "SOFTMAX" ? softmax(scores, 1) : softmaxOfOthers(scores);
}

Value bothScores(const Node& node, Value score, bool isProbability) {
  const std::string name = node.text("post_transform");
  const Value isFirst = equal(iota(node.graph(), {2}, 0), 0);
  const Value both = where(isFirst, isProbability && name != "LOGISTIC" ? 1 - score : -score, score);
  return name == "SOFTMAX" || name == "SOFTMAX_ZERO" ? both : transformed(node, both);
}

Value bestClass(Value scores) { return pick(leastPositions(~sortKeys(scores), 1), 1, 0); }

Labels::Labels(const Node& node, std::string_view integersName)
    : areStrings(!node.texts("classlabels_strings").empty()),
      values(areStrings ? node.strings("classlabels_strings")
                        : vectorOf(node.graph(), DType::I64, node.integers(integersName))) {
  if (count() == 0) node.fail("it has no class labels");
}

Results Labels::with(Value classes, Value scores) const {
  Results results = {take(values, cast(classes, DType::I64), 0), scores};
  results.startsWithStrings = areStrings;
  return results;
}

}  // namespace vmx::compiler
