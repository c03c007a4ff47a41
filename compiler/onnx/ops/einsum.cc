#include "compiler/onnx/ops/einsum.h"

#include <algorithm>
#include <cctype>
#include <map>

#include "compiler/onnx/ops/floats.h"

namespace vmx::compiler {
namespace {

/// A character for each axis. The axes under an ellipsis have those below 'A', counting down to 1 at the last.
using Labels = std::string;
using Sizes = std::map<char, Dim>;

struct Factor {
  Value value;
  Labels labels;
};

bool holds(const Labels& labels, char label) { return labels.find(label) != Labels::npos; }

Labels those(Labels labels, const std::function<bool(char)>& wanted) {
  std::erase_if(labels, [&](char label) { return !wanted(label); });
  return labels;
}

Labels distinct(const Labels& labels) {
  Labels result;
  for (const char label : labels) result += holds(result, label) ? "" : Labels(1, label);
  return result;
}

Shape shapeOfLabels(const Labels& labels, const Sizes& sizes) {
  Shape shape;
  for (const char label : labels) shape.push_back(sizes.at(label));
  return shape;
}

Labels parse(const Node& node, const std::string& term, int ellipsisRank) {
  Labels letters = term;
  const size_t dots = term.find("...");
  if (dots != std::string::npos) letters.erase(dots, 3);
  if (!std::ranges::all_of(letters, [](unsigned char c) { return c < 128 && std::isalpha(c) != 0; })) {
    node.fail({"the term '{}' of its equation is malformed", term});
  }
  for (int k = 1; dots != std::string::npos && k <= ellipsisRank; ++k) letters.insert(dots, 1, static_cast<char>(k));
  return letters;
}

/// With the axes in this order; a label that the factor repeats gives a diagonal.
Value arranged(const Factor& factor, const Labels& order, const Sizes& sizes) {
  return reindex(factor.value, shapeOfLabels(order, sizes), [&](const Index& at) {
    Index source;
    for (const char label : factor.labels) source.push_back(at[order.find(label)]);
    return source;
  });
}

/// Sums over the labels that are not needed.
Factor reduced(const Factor& factor, const Labels& needed, const Sizes& sizes) {
  const Labels all = distinct(factor.labels);
  const Labels kept = those(all, [&](char label) { return holds(needed, label); });
  const Value x = arranged(factor, kept + those(all, [&](char label) { return !holds(needed, label); }), sizes);
  return {kept == all ? x : sum(x, axesFrom(static_cast<int>(kept.size()), x.rank()), false), kept};
}

Factor contract(Factor a, Factor b, const Labels& needed, const Sizes& sizes) {
  a = reduced(a, needed + b.labels, sizes);
  b = reduced(b, needed + a.labels, sizes);
  const Labels batch = those(a.labels, [&](char label) { return holds(b.labels, label) && holds(needed, label); });
  const Labels inner = those(a.labels, [&](char label) { return !holds(needed, label); });
  const Labels rows = those(a.labels, [&](char label) { return !holds(b.labels, label); });
  const Labels columns = those(b.labels, [&](char label) { return !holds(a.labels, label); });
  auto matrices = [&](const Factor& factor, const Labels& down, const Labels& across) {
    const Shape matrix = {elementCount(shapeOfLabels(down, sizes)), elementCount(shapeOfLabels(across, sizes))};
    return reshape(arranged(factor, batch + down + across, sizes), join(shapeOfLabels(batch, sizes), matrix));
  };
  const Value left = matrices(a, rows, inner);
  const Value right = matrices(b, inner, columns);
  const Labels labels = batch + rows + columns;
  return {reshape(inner.empty() ? left * right : matmul(left, right), shapeOfLabels(labels, sizes)), labels};
}

}  // namespace

Value einsum(const Node& node) {
  std::string equation = node.text("equation");
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  std::vector<std::string> terms(1);
  for (const char c : equation.substr(0, arrow)) {
    if (c == ',') {
      terms.emplace_back();
    } else {
      terms.back() += c;
    }
  }
  if (terms.size() != node.inputs().size()) node.fail({"'{}' does not have a term for each input", equation});

  std::vector<Factor> factors;
  Sizes sizes;
  Labels all;
  for (size_t i = 0; i < terms.size(); ++i) {
    const Value x = widened(node.input(i));
    const Labels labels = parse(node, terms[i], x.rank() + 3 - static_cast<int>(terms[i].size()));
    if (std::ssize(labels) != x.rank()) node.fail({"the term '{}' does not fit the shape {}", terms[i], x.shape()});
    for (int axis = 0; axis < x.rank(); ++axis) {
      Dim& size = sizes.try_emplace(labels[axis], 1).first->second;
      size = broadcastShapes(node.graph(), {size}, {x.size(axis)})[0];
    }
    factors.push_back({x, labels});
    all += labels;
  }
  for (Factor& factor : factors) factor.value = broadcastTo(factor.value, shapeOfLabels(factor.labels, sizes));

  std::string implicit = "...";
  for (const auto& [label, size] : sizes) {
    if (label >= 'A' && std::ranges::count(all, label) == 1) implicit += label;
  }
  const auto ellipsisRank = static_cast<int>(std::distance(sizes.begin(), sizes.lower_bound('A')));
  const Labels output = parse(node, arrow == std::string::npos ? implicit : equation.substr(arrow + 2), ellipsisRank);
  if (those(distinct(output), [&](char label) { return holds(all, label); }) != output) {
    node.fail({"the output of '{}' repeats a label, or has one that no input has", equation});
  }

  Factor total = factors[0];
  for (size_t i = 1; i < factors.size(); ++i) {
    Labels needed = output;
    for (size_t later = i + 1; later < factors.size(); ++later) needed += factors[later].labels;
    total = contract(total, factors[i], needed, sizes);
  }
  return cast(arranged(reduced(total, output, sizes), output, sizes), node.input(0).dtype());
}

}  // namespace vmx::compiler
