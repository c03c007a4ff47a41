// Linear models and support vector machines.

#include <algorithm>

#include "compiler/ir/control.h"
#include "compiler/onnx/model/runtime_schemas.h"
#include "compiler/onnx/ops/floats.h"
#include "compiler/onnx/ops/ml/scores.h"

namespace vmx::compiler {
namespace {

Value featuresOf(const Node& node) { return rowsOf(node, cast(node.input(0), DType::F32)); }

/// An attribute that holds that many rows of equal length.
Value matrixOf(const Node& node, std::string_view name, int64_t rows) {
  const Value numbers = floatsOf(node, name);
  const int64_t count = numbers.size(0).constant();
  if (rows < 1 || count % rows != 0) node.fail({"its {} {} do not make {} rows", count, name, rows});
  return reshape(numbers, {rows, count / rows});
}

Value productWith(const Node& node, Value vectors) {
  const Value x = featuresOf(node);
  return matmul(conform(x, {x.size(0), vectors.size(1)}, "its input"), swapLastAxes(vectors));
}

Results linearClassifier(const Node& node) {
  const Labels labels(node, "classlabels_ints");
  const Value intercepts = floatsOf(node, "intercepts");
  const int64_t count = intercepts.size(0) == 0 ? labels.count() : intercepts.size(0).constant();
  Value scores = productWith(node, matrixOf(node, "coefficients", count));
  if (intercepts.size(0) != 0) scores = scores + intercepts;
  if (count == 1 && labels.count() == 2) return labels.with(pick(scores, 1, 0) > 0, bothScores(node, scores, true));
  if (count != labels.count()) node.fail({"it has {} intercepts for {} classes", count, labels.count()});
  return labels.with(bestClass(scores), transformed(node, scores));
}

Value linearRegressor(const Node& node) {
  const Value y = productWith(node, matrixOf(node, "coefficients", node.integer("targets")));
  const Value intercepts = floatsOf(node, "intercepts");
  return transformed(node, intercepts.size(0) == y.size(1) ? y + intercepts : y);
}

/// The kernel function of each row and each vector.
Value similarities(const Node& node, Value vectors) {
  const std::string kernel = node.text("kernel_type");
  if (kernel == "LINEAR") return productWith(node, vectors);
  const std::vector<float> parameters = node.reals("kernel_params");
  if (parameters.size() != 3) node.fail("'kernel_params' must hold gamma, coef0 and the degree");
  const double gamma = parameters[0];
  if (kernel == "RBF") {
    // A matmul would cancel badly on features that are far from 0.
    const Value x = featuresOf(node);
    const Value difference = unsqueeze(conform(x, {x.size(0), vectors.size(1)}, "its input"), {1}) - vectors;
    return exp(-gamma * sum(difference * difference, {2}, false));
  }
  const Value product = productWith(node, vectors) * gamma + parameters[1];
  if (kernel == "SIGMOID") return tanh(product);
  if (kernel != "POLY") node.fail({"there is no kernel_type '{}'", kernel});
  return pow(product, parameters[2]);
}

Value firstRho(const Node& node) {
  if (node.reals("rho").empty()) node.fail("it lacks the attribute 'rho'");
  return scalar(node.graph(), DType::F32, node.reals("rho")[0]);
}

Value svmRegressor(const Node& node) {
  const int64_t count = node.integer("n_supports");
  const Value coefficients = matrixOf(node, "coefficients", 1);
  const Value sums = count == 0 ? productWith(node, coefficients)
                                : matmul(similarities(node, matrixOf(node, "support_vectors", count)),
                                         swapLastAxes(conform(coefficients, {1, count}, "'coefficients'")));
  const Value y = sums + firstRho(node);
  return node.flag("one_class") ? where(y > 0, fullLike(y, 1), -1) : y;
}

/// A machine for each pair of classes, laid out as in LIBSVM.
class OneAgainstOne {
 public:
  OneAgainstOne(const Node& node, int64_t classes) : node_(node), graph_(node.graph()), classes_(classes) {
    if (classes < 2 || std::ssize(node.reals("rho")) != classes * (classes - 1) / 2)
      node.fail({"'rho' needs a number for each pair of its {} classes", classes});
  }

  /// [rows, pairs], positive where the first class wins.
  Value decisions() const {
    const std::vector<int64_t> counts = node_.integers("vectors_per_class");
    const int64_t most = std::ssize(node_.reals("coefficients"));
    if (std::ssize(counts) != classes_ || std::ranges::any_of(counts, [&](int64_t n) { return n < 0 || n > most; })) {
      node_.fail({"'vectors_per_class' needs a count for each of its {} classes", classes_});
    }
    // Each class's vectors, padded with one whose coefficients are 0.
    const int64_t longest = std::ranges::max(counts);
    std::vector<int64_t> own;
    std::vector<float> counted;
    int64_t total = 0;
    for (const int64_t count : counts) {
      for (int64_t k = 0; k < longest; ++k) {
        own.push_back(k < count ? total + k : 0);
        counted.push_back(k < count ? 1 : 0);
      }
      total += count;
    }
    const Value kernels = similarities(node_, matrixOf(node_, "support_vectors", total));
    const Value coefficients =
        conform(matrixOf(node_, "coefficients", classes_ - 1), {classes_ - 1, total}, "'coefficients'");
    const Value byClass = reshape(vectorOf(graph_, DType::I64, std::move(own)), {classes_, longest});
    const Value weights = take(swapLastAxes(coefficients), byClass, 0) *
                          reshape(vectorOf(graph_, DType::F32, std::move(counted)), {classes_, longest, 1});
    const Value halves = moveAxis(matmul(moveAxis(take(kernels, byClass, 1), 1, 0), weights), 0, 1);

    std::vector<int64_t> firsts;
    std::vector<int64_t> seconds;
    for (int64_t i = 0; i < classes_; ++i) {
      for (int64_t j = i + 1; j < classes_; ++j) {
        firsts.push_back(i * (classes_ - 1) + j - 1);
        seconds.push_back(j * (classes_ - 1) + i);
      }
    }
    const Value flat = reshape(halves, {halves.size(0), classes_ * (classes_ - 1)});
    auto half = [&](std::vector<int64_t> places) {
      return take(flat, vectorOf(graph_, DType::I64, std::move(places)), 1);
    };
    return half(std::move(firsts)) + half(std::move(seconds)) + floatsOf(node_, "rho");
  }

  Value votes(Value decisions) const { return sum(asMatrix(cast(decisions > 0, DType::F32)), {2}, false); }

  /// By the second method of Wu, Lin and Weng, "Probability Estimates for Multi-class Classification by Pairwise
  /// Coupling". It stops where LIBSVM does, which is early enough to show in the result.
  Value probabilities(Value decisions) const {
    constexpr double kLeast = 1e-7;
    constexpr int kMostRounds = 100;
    constexpr double kTolerance = 0.005;
    auto ofPairs = [&](std::string_view name) { return conform(floatsOf(node_, name), {decisions.size(1)}, name); };
    const Value wins =
        asMatrix(min(max(sigmoid(-(decisions * ofPairs("prob_a") + ofPairs("prob_b"))), kLeast), 1 - kLeast));
    const Value losses = swapLastAxes(wins);
    const Value diagonal = sum(losses * losses, {2}, false);
    const Value q = where(equal(classOn(0), classOn(1)), unsqueeze(diagonal, {2}), -(wins * losses));
    auto residuals = [&](Value p) {
      const Value qp = sum(q * unsqueeze(p, {1}), {2}, false);
      return sum(p * qp, {1}, true) - qp;
    };
    const auto count = static_cast<double>(classes_);
    const LoopResult result =
        loop(graph_, kMostRounds, 1, {{fullLike(diagonal, 1 / count)}}, [&](Dim, const Bundle& state) {
          const Value moves = reduce(ScalarOp::Max, abs(residuals(state.values[0])), {1}, true) >= kTolerance / count;
          const LoopResult swept = loop(graph_, classes_, 1, state, [&](Dim turn, const Bundle& inner) {
            const Value p = inner.values[0];
            const Value step = where(moves, slice(residuals(p) / diagonal, 1, turn, 1), 0);
            return Turn{
                {{where(equal(iota(graph_, {classes_}, 0), fromSize(graph_, turn)), p + step, p) / (1 + step)}}};
          });
          return Turn{swept.state,
                      {},
                      readNumber(max(reduce(ScalarOp::Max, cast(moves, DType::I64), {0, 1}, false), 0), {0, 1})};
        });
    return result.state.values[0];
  }

 private:
  Value classOn(int axis) const { return iota(graph_, {classes_, classes_}, axis); }

  /// [rows, classes, classes], from the share that the first class of each pair has. The diagonal is 0.
  Value asMatrix(Value shares) const {
    std::vector<int64_t> pairs(classes_ * classes_);
    int64_t pair = 0;
    for (int64_t i = 0; i < classes_; ++i) {
      for (int64_t j = i + 1; j < classes_; ++j) pairs[i * classes_ + j] = pairs[j * classes_ + i] = pair++;
    }
    const Value share = take(shares, reshape(vectorOf(graph_, DType::I64, std::move(pairs)), {classes_, classes_}), 1);
    return where(classOn(0) < classOn(1), share, where(classOn(1) < classOn(0), 1 - share, 0));
  }

  const Node& node_;
  Graph& graph_;
  int64_t classes_;
};

Results svmClassifier(const Node& node) {
  const Labels labels(node, "classlabels_ints");
  if (node.reals("support_vectors").empty()) {
    const Value scores = productWith(node, matrixOf(node, "coefficients", labels.count())) + firstRho(node);
    return labels.with(bestClass(scores), transformed(node, scores));
  }
  const OneAgainstOne machines(node, labels.count());
  const Value decisions = machines.decisions();
  const Value classes = bestClass(machines.votes(decisions));
  if (!node.reals("prob_a").empty()) return labels.with(classes, transformed(node, machines.probabilities(decisions)));
  if (labels.count() > 2) return labels.with(classes, transformed(node, decisions));
  return labels.with(classes,
                     concat({node.text("post_transform") == "NONE" ? -decisions : 1 - decisions, decisions}, 1));
}

}  // namespace

std::vector<Operator> linearModelOperators() {
  return {
      {"LinearClassifier", linearClassifier, kMlDomain},
      {"LinearRegressor", linearRegressor, kMlDomain},
      {"SVMClassifier", svmClassifier, kMlDomain},
      {"SVMRegressor", svmRegressor, kMlDomain},
  };
}

}  // namespace vmx::compiler
