#pragma once

#include <array>
#include <functional>
#include <optional>
#include <vector>

#include "compiler/ir/graph.h"

/// A language for what is computed at each element of a value. It looks through views and through the order and the
/// grouping of factors, so it matches a formula however an exporter spelled it.
namespace vmx::compiler::pattern {

/// What a match has captured.
struct Captures {
  Value x;
  double number = 0;
};

/// An element of a value, in terms of the axes of the value being matched.
struct Element {
  Value value;
  Index at;
};

struct State {
  Element root;
  Captures captures;
};

using Pattern = std::function<bool(const Element&, State&)>;

std::optional<Captures> match(const Pattern& pattern, Value root);

/// The element at the same place of one and the same value, which is captured.
Pattern x();
/// Any constant, which is captured.
Pattern anyNumber();
/// A constant within rounding of `value`.
Pattern number(double value);
/// Add takes its operands in either order.
Pattern apply(ScalarOp op, std::vector<Pattern> operands);
/// `coefficient` times `factors` over `divisors`, in any order and grouping.
Pattern product(double coefficient, std::vector<Pattern> factors, std::vector<Pattern> divisors = {});
/// `body` combined along the last axis, in the row of the element.
Pattern overRow(ScalarOp combine, Pattern body);

}  // namespace vmx::compiler::pattern
