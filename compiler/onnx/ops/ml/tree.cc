// Reads the three operators that hold decision trees.

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "compiler/onnx/model/runtime_schemas.h"
#include "compiler/onnx/ops/floats.h"
#include "compiler/onnx/ops/ml/ensemble.h"
#include "compiler/onnx/ops/ml/scores.h"

namespace vmx::compiler {
namespace {

using Test = Ensemble::Test;

std::vector<double> tensorOf(const Node& node, const std::string& name) {
  return node.has(name) ? node.contentsOf<double>(cast(node.tensor(name), DType::F64)) : std::vector<double>();
}

/// A list of floats, or the tensor that may stand in its place.
std::vector<double> numbersOf(const Node& node, const std::string& name) {
  const std::vector<float> listed = node.reals(name);
  return listed.empty() ? tensorOf(node, name + "_as_tensor") : std::vector<double>(listed.begin(), listed.end());
}

template <typename List>
List ofLength(const Node& node, List list, size_t length, std::string_view name) {
  if (list.size() != length) node.fail({"'{}' has {} entries, but needs {}", name, list.size(), length});
  return list;
}

std::vector<int64_t> integersOf(const Node& node, const std::string& name, size_t length) {
  return ofLength(node, node.integers(name), length, name);
}

/// What all opsets say alike of the vertices.
std::vector<Ensemble::Vertex> verticesWith(const Node& node, const std::vector<double>& thresholds) {
  const std::vector<int64_t> features = integersOf(node, "nodes_featureids", thresholds.size());
  const std::vector<int64_t> passNan = node.integers("nodes_missing_value_tracks_true");
  std::vector<Ensemble::Vertex> vertices(thresholds.size());
  for (size_t i = 0; i < vertices.size(); ++i) {
    vertices[i] = {
        .passesNan = i < passNan.size() && passNan[i] != 0, .feature = features[i], .threshold = thresholds[i]};
  }
  return vertices;
}

Test testNamed(const Node& node, const std::string& name) {
  static constexpr auto kNames = std::to_array<std::string_view>(
      {"BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"});
  if (name == "LEAF") return Test::Leaf;
  const auto* found = std::ranges::find(kNames, name);
  if (found == kNames.end()) node.fail({"there is no mode '{}'", name});
  return static_cast<Test>(found - kNames.begin());
}

/// Up to opset 3, a vertex is named by its tree and a number. The attributes of the leaves start with `prefix`.
Ensemble readNamedVertices(const Node& node, const std::string& prefix, int64_t targets) {
  Ensemble ensemble = {.vertices = verticesWith(node, numbersOf(node, "nodes_values")), .targets = targets};
  const size_t count = ensemble.vertices.size();
  const std::vector<int64_t> trees = integersOf(node, "nodes_treeids", count);
  const std::vector<int64_t> numbers = integersOf(node, "nodes_nodeids", count);
  std::vector<size_t> sorted(count);
  std::iota(sorted.begin(), sorted.end(), 0);
  auto nameOf = [&](size_t i) { return std::pair(trees[i], numbers[i]); };
  std::ranges::stable_sort(sorted, {}, nameOf);
  auto find = [&](int64_t tree, int64_t number) {
    const auto found = std::ranges::lower_bound(sorted, std::pair(tree, number), {}, nameOf);
    if (found == sorted.end() || nameOf(*found) != std::pair(tree, number))
      node.fail({"tree {} has no node {}", tree, number});
    return *found;
  };

  const std::vector<std::string> modes = ofLength(node, node.texts("nodes_modes"), count, "nodes_modes");
  const std::vector<int64_t> ifTrue = integersOf(node, "nodes_truenodeids", count);
  const std::vector<int64_t> ifFalse = integersOf(node, "nodes_falsenodeids", count);
  for (size_t i = 0; i < count; ++i) {
    if (i == 0 || trees[i] != trees[i - 1]) ensemble.roots.push_back(i);
    Ensemble::Vertex& vertex = ensemble.vertices[i];
    vertex.test = testNamed(node, modes[i]);
    if (vertex.test == Test::Leaf) continue;
    vertex.ifTrue = find(trees[i], ifTrue[i]);
    vertex.ifFalse = find(trees[i], ifFalse[i]);
  }

  const std::vector<double> weights = numbersOf(node, prefix + "_weights");
  const std::vector<int64_t> treesOfWeights = integersOf(node, prefix + "_treeids", weights.size());
  const std::vector<int64_t> leaves = integersOf(node, prefix + "_nodeids", weights.size());
  const std::vector<int64_t> ids = integersOf(node, prefix + "_ids", weights.size());
  for (size_t i = 0; i < weights.size(); ++i) {
    ensemble.vertices[find(treesOfWeights[i], leaves[i])].weights.push_back({ids[i], weights[i]});
  }
  return ensemble;
}

/// From opset 5 on, tests and leaves are two lists.
Ensemble readListedVertices(const Node& node) {
  Ensemble ensemble = {.vertices = verticesWith(node, tensorOf(node, "nodes_splits")),
                       .targets = node.integer("n_targets")};
  const size_t tests = ensemble.vertices.size();
  const std::vector<double> weights = tensorOf(node, "leaf_weights");
  const std::vector<int64_t> targets = integersOf(node, "leaf_targetids", weights.size());
  for (size_t i = 0; i < weights.size(); ++i) ensemble.vertices.push_back({.weights = {{targets[i], weights[i]}}});
  auto find = [&](int64_t number, bool isLeaf) {
    if (number < 0 || static_cast<size_t>(number) >= (isLeaf ? weights.size() : tests))
      node.fail({"it has no {} {}", isLeaf ? "leaf" : "node", number});
    return (isLeaf ? tests : 0) + static_cast<size_t>(number);
  };
  for (const int64_t root : node.integers("tree_roots")) ensemble.roots.push_back(find(root, false));
  for (const auto& [side, child] :
       {std::pair("true", &Ensemble::Vertex::ifTrue), std::pair("false", &Ensemble::Vertex::ifFalse)}) {
    const std::vector<int64_t> numbers = integersOf(node, fmt::format("nodes_{}nodeids", side), tests);
    const std::vector<int64_t> areLeaves = integersOf(node, fmt::format("nodes_{}leafs", side), tests);
    for (size_t i = 0; i < tests; ++i) ensemble.vertices[i].*child = find(numbers[i], areLeaves[i] != 0);
  }

  const std::vector<double> modes = ofLength(node, tensorOf(node, "nodes_modes"), tests, "nodes_modes");
  const std::vector<double> members = tensorOf(node, "membership_values");
  auto member = members.begin();
  for (size_t i = 0; i < tests; ++i) {
    if (!(modes[i] >= 0 && modes[i] <= static_cast<int>(Test::Member))) node.fail("a mode must be 0 to 6");
    Ensemble::Vertex& vertex = ensemble.vertices[i];
    vertex.test = static_cast<Test>(modes[i]);
    if (vertex.test != Test::Member) continue;
    const auto end = std::find_if(member, members.end(), [](double number) { return std::isnan(number); });
    vertex.members.assign(member, end);
    member = end == members.end() ? end : end + 1;
  }
  return ensemble;
}

Value aggregated(const Node& node, Ensemble ensemble, std::string_view function) {
  if (function != "SUM" && function != "AVERAGE" && function != "MIN" && function != "MAX")
    node.fail({"there is no aggregate_function '{}'", function});
  ensemble.combine = function == "MIN" ? ScalarOp::Min : function == "MAX" ? ScalarOp::Max : ScalarOp::Add;
  const Value totals = evaluateEnsemble(node, ensemble, rowsOf(node, node.input(0)));
  return function == "AVERAGE" ? totals / static_cast<double>(ensemble.roots.size()) : totals;
}

/// In float32.
Value plusBase(const Node& node, Value totals, std::vector<double> base) {
  if (base.empty()) return cast(totals, DType::F32);
  return cast(totals + expandTo(vectorOf(node.graph(), DType::F64, std::move(base)), totals.shape()), DType::F32);
}

Value treeEnsembleRegressor(const Node& node) {
  const Value totals =
      aggregated(node, readNamedVertices(node, "target", node.integer("n_targets")), node.text("aggregate_function"));
  return transformed(node, plusBase(node, totals, numbersOf(node, "base_values")));
}

Results treeEnsembleClassifier(const Node& node) {
  const Labels labels(node, "classlabels_int64s");
  const std::vector<double> base = numbersOf(node, "base_values");
  // The converters give the score of the second of two classes under the first's number.
  const bool hasOneScore = labels.count() == 2 && base.size() < 2 &&
                           std::ranges::all_of(node.integers("class_ids"), [](int64_t id) { return id == 0; });
  const Value scores =
      plusBase(node, aggregated(node, readNamedVertices(node, "class", hasOneScore ? 1 : labels.count()), "SUM"), base);
  if (!hasOneScore) return labels.with(bestClass(scores), transformed(node, scores));
  const bool isProbability =
      std::ranges::all_of(numbersOf(node, "class_weights"), [](double weight) { return weight >= 0; });
  return labels.with(pick(scores, 1, 0) > (isProbability ? 0.5 : 0), bothScores(node, scores, isProbability));
}

Value treeEnsemble(const Node& node) {
  auto named = [&](std::string_view attribute, const std::vector<std::string>& names) {
    const int64_t number = node.integer(attribute);
    if (number < 0 || number >= std::ssize(names)) node.fail({"there is no {} {}", attribute, number});
    return names[number];
  };
  const DType dtype = node.input(0).dtype();
  const Value totals =
      aggregated(node, readListedVertices(node), named("aggregate_function", {"AVERAGE", "SUM", "MIN", "MAX"}));
  const std::string transform = named("post_transform", {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"});
  return cast(transformed(node, cast(totals, accumulatorOf(dtype)), transform), dtype);
}

}  // namespace

std::vector<Operator> treeOperators() {
  return {
      {"TreeEnsemble", treeEnsemble, kMlDomain},
      {"TreeEnsembleClassifier", treeEnsembleClassifier, kMlDomain},
      {"TreeEnsembleRegressor", treeEnsembleRegressor, kMlDomain},
  };
}

}  // namespace vmx::compiler
