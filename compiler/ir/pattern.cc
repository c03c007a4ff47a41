#include "compiler/ir/pattern.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "compiler/ir/constants.h"

namespace vmx::compiler::pattern {
namespace {

bool isNear(double a, double b) { return std::abs(a - b) <= 3e-7 * std::abs(b); }

Element throughView(const Element& element) {
  const auto* view = element.value.madeBy<op::Reindex>();
  return view != nullptr ? Element{element.value.operand(0), substituteIndices(view->index, element.at)} : element;
}

/// The operands, if the element is made by `op`.
std::vector<Element> operandsOf(const Element& element, ScalarOp op) {
  const Element seen = throughView(element);
  const auto* map = seen.value.madeBy<op::Map>();
  std::vector<Element> operands;
  if (map == nullptr || map->op != op) return operands;
  for (const Value operand : seen.value.op().operands) operands.push_back({operand, seen.at});
  return operands;
}

/// Leaves `state` as it was unless all match.
bool matchEach(const std::vector<Pattern>& patterns, const std::vector<Element>& elements, State& state) {
  State trial = state;
  for (size_t i = 0; i < patterns.size(); ++i) {
    if (!patterns[i](elements[i], trial)) return false;
  }
  state = trial;
  return true;
}

bool matchInAnyOrder(const std::vector<Pattern>& patterns, const std::vector<Element>& elements, State& state) {
  if (patterns.size() != elements.size()) return false;
  std::vector<size_t> order(elements.size());
  std::iota(order.begin(), order.end(), 0);
  do {
    std::vector<Element> arranged;
    for (const size_t i : order) arranged.push_back(elements[i]);
    if (matchEach(patterns, arranged, state)) return true;
  } while (std::ranges::next_permutation(order).found);
  return false;
}

/// Tries every way to read a tree of Mul and Div as a product of the wanted numbers of factors and divisors.
struct Product {
  struct Part {
    Element element;
    bool divides = false;
  };

  struct Reading {
    std::vector<Part> pending;
    std::array<std::vector<Element>, 2> found;  // factors, divisors
    double coefficient = 1;
    int expansionsLeft = 6;
  };

  double coefficient = 1;
  std::array<std::vector<Pattern>, 2> wanted;

  bool operator()(const Element& element, State& state) const { return search({.pending = {{element}}}, state); }

  bool search(Reading reading, State& state) const {
    if (reading.pending.empty()) return accept(reading, state);
    const Part part = reading.pending.back();
    reading.pending.pop_back();
    if (const std::optional<double> value = uniformValueOf(part.element.value)) {
      reading.coefficient *= part.divides ? 1 / *value : *value;
      return search(std::move(reading), state);
    }
    if (const int side = part.divides ? 1 : 0; reading.found[side].size() < wanted[side].size()) {
      Reading whole = reading;
      whole.found[side].push_back(part.element);
      if (search(std::move(whole), state)) return true;
    }
    for (const ScalarOp op : {ScalarOp::Mul, ScalarOp::Div}) {
      const std::vector<Element> operands = operandsOf(part.element, op);
      if (operands.empty() || reading.expansionsLeft-- == 0) continue;
      reading.pending.push_back({operands[0], part.divides});
      reading.pending.push_back({operands[1], part.divides != (op == ScalarOp::Div)});
      return search(std::move(reading), state);
    }
    return false;
  }

  bool accept(const Reading& reading, State& state) const {
    State trial = state;
    if (!isNear(reading.coefficient, coefficient) || !matchInAnyOrder(wanted[0], reading.found[0], trial) ||
        !matchInAnyOrder(wanted[1], reading.found[1], trial)) {
      return false;
    }
    state = trial;
    return true;
  }
};

}  // namespace

std::optional<Captures> match(const Pattern& pattern, Value root) {
  State state = {.root = {root, axesOf(root)}};
  return pattern(Element(state.root), state) ? std::optional(state.captures) : std::nullopt;
}

Pattern x() {
  return [](const Element& element, State& state) {
    if (element.at != state.root.at || element.value.type() != state.root.value.type()) return false;
    if (!state.captures.x) state.captures.x = element.value;
    return state.captures.x == element.value;
  };
}

Pattern anyNumber() {
  return [](const Element& element, State& state) {
    const std::optional<double> value = uniformValueOf(element.value);
    if (value) state.captures.number = *value;
    return value.has_value();
  };
}

Pattern number(double value) { return product(value, {}); }

Pattern apply(ScalarOp op, std::vector<Pattern> operands) {
  return [op, operands = std::move(operands)](const Element& element, State& state) {
    const std::vector<Element> found = operandsOf(element, op);
    if (found.empty()) return false;
    return op == ScalarOp::Add ? matchInAnyOrder(operands, found, state) : matchEach(operands, found, state);
  };
}

Pattern product(double coefficient, std::vector<Pattern> factors, std::vector<Pattern> divisors) {
  return Product{coefficient, {std::move(factors), std::move(divisors)}};
}

Pattern overRow(ScalarOp combine, Pattern body) {
  return [combine, body = std::move(body)](const Element& element, State& state) {
    const Element seen = throughView(element);
    const auto* reduce = seen.value.madeBy<op::Reduce>();
    const Element root = state.root;
    return reduce != nullptr && reduce->combine == combine && !root.at.empty() && seen.at == slice(root.at, 0, -1) &&
           seen.value.operand(0).shape() == root.value.shape() && body({seen.value.operand(0), root.at}, state);
  };
}

}  // namespace vmx::compiler::pattern
