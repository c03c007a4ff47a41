// Compiles trees into the tables of op::Forest, whose only test is whether an integer is at most a threshold. Features
// become integers that are ordered as they are. A feature has one column in which NaN is least, and one in which it is
// greatest, as far as the tests need them.

#include "compiler/onnx/ops/ml/ensemble.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <span>

#include "compiler/ir/selection.h"
#include "compiler/onnx/ops/floats.h"

namespace vmx::compiler {
namespace {

using Test = Ensemble::Test;
using Vertex = Ensemble::Vertex;

/// As many as a CPU has registers for.
constexpr int64_t kTreesOfGroup = 10;
/// Threads share out a few rows by parts. Each part has a result of its own for every row.
constexpr int64_t kMostParts = 8;
constexpr int64_t kFewestGroupsOfPart = 4;
constexpr int64_t kMostLeafValues = int64_t{1} << 28;
constexpr int kFields = op::Forest::kFields;

/// The host's version of sortKeys, for a number that is not NaN.
template <typename Real, typename Key>
int64_t keyOf(double number) {
  const auto bits = std::bit_cast<Key>(static_cast<Real>(number));
  return bits < 0 ? std::numeric_limits<Key>::min() - bits : bits;
}

class ForestBuilder {
 public:
  ForestBuilder(const Node& node, const Ensemble& ensemble, DType featureType)
      : node_(node), ensemble_(ensemble), isWide_(featureType == DType::F64), places_(ensemble.vertices.size()) {
    std::vector<size_t> order;
    std::vector<Mark> marks(ensemble.vertices.size());
    std::vector<int64_t> onlyTargets(ensemble.vertices.size(), kNoTarget);
    for (const size_t root : ensemble.roots) {
      addInPostOrder(root, marks, order);
    }
    for (const size_t vertex : order) onlyTargets[vertex] = onlyTargetOf(ensemble.vertices[vertex], onlyTargets);
    isByTarget_ = std::ranges::none_of(ensemble.roots, [&](size_t root) { return onlyTargets[root] == kManyTargets; });
    width_ = isByTarget_ ? 1 : ensemble.targets;
    emptyLeaf_ = leafFor({});
    for (const size_t vertex : order) places_[vertex] = compile(ensemble.vertices[vertex]);
    roots_.resize(isByTarget_ ? ensemble.targets : 1);
    for (const size_t root : ensemble.roots)
      roots_[isByTarget_ ? std::max<int64_t>(onlyTargets[root], 0) : 0].push_back(places_[root]);
  }

  Value evaluate(Value x) {
    Graph& graph = node_.graph();
    const Value keys = keysOf(x);
    const Value roots = rootTable();
    const auto leaves = std::ssize(leaves_);
    std::vector<double> values(leaves * width_);
    for (const auto& [row, place] : leaves_)
      std::ranges::copy(row, values.begin() + (leaves + place / kFields) * width_);
    const Value totals =
        graph.add(op::Forest{ensemble_.combine},
                  {keys, nodeTable(), roots, reshape(vectorOf(graph, DType::F64, std::move(values)), {leaves, width_})},
                  {DType::F64, {roots.size(0), x.size(0), width_}});
    const auto sets = std::ssize(roots_);
    const Value ofSets = reduce(ensemble_.combine,
                                reshape(totals, {sets, floorDiv(roots.size(0), sets), x.size(0), width_}), {1}, false);
    const Value result = isByTarget_ ? swapLastAxes(pick(ofSets, 2, 0)) : pick(ofSets, 0, 0);
    return ensemble_.combine == ScalarOp::Add ? result : where(equal(result, neutral()), 0, result);
  }

 private:
  enum class Mark : uint8_t { New, Open, Done };
  static constexpr int64_t kNoTarget = -1;
  static constexpr int64_t kManyTargets = -2;
  /// The name of a node, as op::Forest has it.
  using Place = int64_t;

  /// Without recursion, since a tree may be one long chain.
  void addInPostOrder(size_t root, std::vector<Mark>& marks, std::vector<size_t>& order) const {
    for (std::vector<size_t> stack = {root}; !stack.empty();) {
      const size_t top = stack.back();
      const Vertex& vertex = ensemble_.vertices[top];
      if (marks[top] != Mark::New) {
        if (std::exchange(marks[top], Mark::Done) == Mark::Open) order.push_back(top);
        stack.pop_back();
        continue;
      }
      marks[top] = Mark::Open;
      if (vertex.test == Test::Leaf) continue;
      for (const size_t child : {vertex.ifTrue, vertex.ifFalse}) {
        if (marks[child] == Mark::Open) node_.fail("a tree has a cycle");
        if (marks[child] == Mark::New) stack.push_back(child);
      }
    }
  }

  /// The one target that all leaves below a vertex serve, given that of its children.
  int64_t onlyTargetOf(const Vertex& vertex, const std::vector<int64_t>& known) const {
    auto merged = [](int64_t a, int64_t b) { return a == kNoTarget || a == b ? b : b == kNoTarget ? a : kManyTargets; };
    if (vertex.test != Test::Leaf) return merged(known[vertex.ifTrue], known[vertex.ifFalse]);
    int64_t only = kNoTarget;
    for (const auto& [target, value] : vertex.weights) {
      if (target < 0 || target >= ensemble_.targets)
        node_.fail({"a leaf is for target {}, but there are {}", target, ensemble_.targets});
      only = merged(only, target);
    }
    return only;
  }

  double neutral() const {
    return ensemble_.combine == ScalarOp::Add ? 0 : ensemble_.combine == ScalarOp::Min ? kInfinity : -kInfinity;
  }

  /// Equal leaves are one, which keeps a random forest's few in the cache.
  Place leafFor(const std::vector<Ensemble::Weight>& weights) {
    if ((std::ssize(leaves_) + 1) * width_ > kMostLeafValues)
      node_.refuse({"a forest with over {} values in its leaves", kMostLeafValues});
    std::vector<double> row(width_, neutral());
    for (const auto& [target, value] : weights) {
      double& total = row[isByTarget_ ? 0 : target];
      const ScalarOp combine = ensemble_.combine;
      total = combine == ScalarOp::Add   ? total + value
              : combine == ScalarOp::Min ? std::min(total, value)
                                         : std::max(total, value);
    }
    return leaves_.emplace(std::move(row), -(std::ssize(leaves_) + 1) * kFields).first->second;
  }

  int64_t key(double number) const { return isWide_ ? keyOf<double, int64_t>(number) : keyOf<float, int32_t>(number); }

  Place atMost(int64_t feature, int64_t threshold, bool nanIsLeast, Place ifSo, Place ifNot) {
    const int64_t column = columns_.emplace(std::pair(feature, nanIsLeast), std::ssize(columns_)).first->second;
    Place least = std::ssize(nodes_);
    for (const Place child : {ifSo, ifNot}) least = child < 0 ? least : std::min(least, least_[child / kFields]);
    least_.push_back(least);
    nodes_.insert(nodes_.end(), {threshold, column, ifSo, ifNot - ifSo});
    return std::ssize(nodes_) - kFields;
  }

  /// A binary search through sorted keys. NaN is none of them.
  Place among(int64_t feature, std::span<const int64_t> keys, Place ifSo, Place ifNot) {
    if (keys.empty()) return ifNot;
    const size_t half = (keys.size() + 1) / 2;
    const Place low = keys.size() == 1 ? atMost(feature, keys[0] - 1, false, ifNot, ifSo)
                                       : among(feature, keys.first(half), ifSo, ifNot);
    return atMost(feature, keys[half - 1], false, low, among(feature, keys.subspan(half), ifSo, ifNot));
  }

  Place compile(const Vertex& vertex) {
    if (vertex.test == Test::Leaf) return leafFor(vertex.weights);
    const int64_t feature = vertex.feature;
    const Place yes = places_[vertex.ifTrue];
    const Place no = places_[vertex.ifFalse];
    if (vertex.test < Test::Equal && !std::isnan(vertex.threshold)) {
      const bool excludesEqual = vertex.test == Test::Less || vertex.test == Test::AtLeast;
      const int64_t threshold = key(vertex.threshold) - (excludesEqual ? 1 : 0);
      return vertex.test <= Test::Less ? atMost(feature, threshold, vertex.passesNan, yes, no)
                                       : atMost(feature, threshold, !vertex.passesNan, no, yes);
    }
    std::vector<int64_t> keys;
    for (const double member : vertex.test == Test::Member ? vertex.members : std::vector{vertex.threshold}) {
      if (!std::isnan(member)) keys.push_back(key(member));
    }
    std::ranges::sort(keys);
    if (vertex.test == Test::Unequal) return among(feature, keys, no, yes);
    const Place ofNumber = among(feature, keys, yes, no);
    return vertex.passesNan ? atMost(feature, key(kInfinity), false, ofNumber, yes) : ofNumber;
  }

  Value keysOf(Value x) const {
    Graph& graph = node_.graph();
    if (columns_.empty()) return full(graph, {isWide_ ? DType::I64 : DType::I32, {x.size(0), 1}}, 0);
    const int64_t lowest = columns_.begin()->first.first;
    const int64_t highest = columns_.rbegin()->first.first;
    node_.require(both(isAtMost(0, lowest), isLess(highest, x.size(1))),
                  {"its trees test the features {} to {}, but its input has shape {}", lowest, highest, x.shape()});
    std::vector<int64_t> features(columns_.size());
    std::vector<uint8_t> lowersNan(columns_.size());
    for (const auto& [use, column] : columns_) std::tie(features[column], lowersNan[column]) = use;
    const Shape shape = {x.size(0), std::ssize(features)};
    const Value picked = gather(x, shape, graph.scope().indices(shape), {1},
                                {broadcastTo(vectorOf(graph, DType::I64, std::move(features)), shape)});
    const Value keys = sortKeys(picked);
    return where(isNan(picked) & vectorOf(graph, DType::Bool, std::move(lowersNan)), ~keys, keys);
  }

  Value nodeTable() const {
    std::vector<int64_t> all;
    for (Place leaf = -std::ssize(leaves_) * kFields; leaf < 0; leaf += kFields) all.insert(all.end(), {0, 0, leaf, 0});
    all.insert(all.end(), nodes_.begin(), nodes_.end());
    const Shape shape = {std::ssize(all) / kFields, kFields};
    return reshape(isWide_ ? vectorOf(node_.graph(), DType::I64, std::move(all))
                           : vectorOf(node_.graph(), DType::I32, std::vector<int32_t>(all.begin(), all.end())),
                   shape);
  }

  /// Each set of trees gets equally many parts, filled up with trees that add nothing.
  Value rootTable() const {
    auto roundedUp = [](int64_t a, int64_t b) { return (a + b - 1) / b; };
    int64_t longest = 1;
    for (const std::vector<Place>& set : roots_) longest = std::max(longest, std::ssize(set));
    const int64_t allGroups = roundedUp(longest, kTreesOfGroup);
    const int64_t mostParts =
        std::clamp(allGroups / kFewestGroupsOfPart, int64_t{1}, roundedUp(kMostParts, std::ssize(roots_)));
    const int64_t groups = roundedUp(allGroups, mostParts);
    const int64_t parts = roundedUp(allGroups, groups);
    const int64_t trees = roundedUp(longest, parts * groups);
    std::vector<int32_t> table;
    for (const std::vector<Place>& set : roots_) {
      for (int64_t k = 0; k < parts * groups * trees; ++k) {
        const Place root = k < std::ssize(set) ? set[k] : emptyLeaf_;
        table.insert(table.end(),
                     {static_cast<int32_t>(root), static_cast<int32_t>(root < 0 ? 0 : least_[root / kFields])});
      }
    }
    return reshape(vectorOf(node_.graph(), DType::I32, std::move(table)),
                   {std::ssize(roots_) * parts, groups, trees, 2});
  }

  /// Orders NaN too.
  struct ByBits {
    bool operator()(const std::vector<double>& a, const std::vector<double>& b) const {
      auto bits = [](double number) { return std::bit_cast<uint64_t>(number); };
      return std::ranges::lexicographical_compare(a, b, {}, bits, bits);
    }
  };

  const Node& node_;
  const Ensemble& ensemble_;
  bool isWide_;
  /// Each tree serves one target, as in boosting. A leaf then has one value, and each target a set of trees.
  bool isByTarget_ = false;
  int64_t width_ = 1;
  std::vector<Place> places_;
  std::map<std::vector<double>, Place, ByBits> leaves_;
  Place emptyLeaf_ = 0;
  std::vector<int64_t> nodes_;
  std::vector<Place> least_;                             // for each of those, among all that it leads to
  std::map<std::pair<int64_t, bool>, int64_t> columns_;  // by the feature, and whether NaN is least
  std::vector<std::vector<Place>> roots_;
};

}  // namespace

Value evaluateEnsemble(const Node& node, const Ensemble& ensemble, Value x) {
  constexpr int64_t kMostTargets = 1 << 20;
  if (ensemble.targets < 1 || ensemble.targets > kMostTargets)
    node.fail({"it has {} targets, but may have 1 to {}", ensemble.targets, kMostTargets});
  auto needsDouble = [](const Vertex& vertex) {
    return std::isfinite(vertex.threshold) && static_cast<float>(vertex.threshold) != vertex.threshold;
  };
  x = cast(x, x.dtype() == DType::F64 || std::ranges::any_of(ensemble.vertices, needsDouble) ? DType::F64 : DType::F32);
  return ForestBuilder(node, ensemble, x.dtype()).evaluate(x);
}

}  // namespace vmx::compiler
