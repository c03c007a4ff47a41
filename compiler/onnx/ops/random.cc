// Operators that draw random numbers. An element is a hash of a key and its own position, as in SplitMix64, so it does
// not depend on threads or vector widths. The key comes from the node's `seed`, or else from the context in each run,
// and from the turns of the loops around the node.

#include <bit>
#include <numbers>

#include "compiler/ir/control.h"
#include "compiler/onnx/operators.h"
#include "compiler/onnx/ops/floats.h"

namespace vmx::compiler {
namespace {

Value word(Graph& graph, Dim bits) { return bitcast(fromSize(graph, bits), DType::U64); }

Value mixed(Value x) {
  auto folded = [](Value z, int by) { return z ^ map(ScalarOp::ShiftRight, z, by); };
  x = folded(x, 30) * word(x.graph(), static_cast<int64_t>(0xBF58476D1CE4E5B9));
  x = folded(x, 27) * word(x.graph(), static_cast<int64_t>(0x94D049BB133111EB));
  return folded(x, 31);
}

Dim seedOf(const Node& node) {
  // Dropout's seed is an integer and the others' a float; the kind that it is not reads as 0.
  if (node.has("seed")) return node.integer("seed") ^ std::bit_cast<int64_t>(node.real("seed"));
  const Dim symbol = newSymbol(node.graph(), {});
  node.graph().addOp(op::Seed{{symbol}}, {}, {});
  return symbol;
}

/// From 0 to below 1, in float32 or float64.
Value uniform(const Node& node, const Shape& shape, DType dtype) {
  Graph& graph = node.graph();
  const Value position = tabulate(graph, {DType::I64, shape}, [&](const Index& at) { return flatten(at, shape); });
  const Value step = word(graph, static_cast<int64_t>(0x9E3779B97F4A7C15));
  Value key = mixed(word(graph, seedOf(node)) + step);
  for (const Dim turn : graph.enclosingTurns()) key = mixed(key ^ mixed(word(graph, turn) + step));
  const Value bits = mixed(key + bitcast(position, DType::U64) * step);
  const bool isDouble = dtype == DType::F64;
  return cast(map(ScalarOp::ShiftRight, bits, isDouble ? 11 : 40), dtype) * (isDouble ? 0x1p-53 : 0x1p-24);
}

/// What the attributes ask for, or else the type of the input.
Type typeAskedFor(const Node& node) {
  const DType dtype = node.has("dtype") ? node.dtype("dtype") : node.input(0).dtype();
  if (!isFloat(dtype)) node.fail({"its dtype is {}, but must be a float type", nameOf(dtype)});
  return {dtype, node.hasInput(0) ? node.input(0).shape() : node.asShape(node.list("shape", 0).value_or(Shape()))};
}

Value randomUniform(const Node& node) {
  const auto [dtype, shape] = typeAskedFor(node);
  const double low = node.real("low");
  return cast(uniform(node, shape, accumulatorOf(dtype)) * (node.real("high") - low) + low, dtype);
}

/// By Box and Muller's transform.
Value randomNormal(const Node& node) {
  const auto [dtype, shape] = typeAskedFor(node);
  const Value pairs = uniform(node, join(Shape{2}, shape), accumulatorOf(dtype));
  const Value radius = sqrt(-2 * log(1 - pick(pairs, 0, 0)));
  const Value standard = radius * map(ScalarOp::Cos, {2 * std::numbers::pi * pick(pairs, 0, 1)});
  return cast(standard * node.real("scale") + node.real("mean"), dtype);
}

Value bernoulli(const Node& node) {
  const Value chance = widened(node.input(0));
  const DType dtype = node.has("dtype") ? node.dtype("dtype") : node.input(0).dtype();
  return cast(uniform(node, chance.shape(), chance.dtype()) < chance, dtype);
}

/// A sample's class is the number of running totals that its share of the whole reaches.
Value multinomial(const Node& node) {
  const Value x = cast(node.input(0), DType::F64);
  if (x.rank() != 2) node.fail({"its input has shape {}, but must be a matrix", x.shape()});
  node.require(isLess(0, x.size(1)), "it has no classes to draw from");
  const Value totals = scan(ScalarOp::Add, exp(x - reduce(ScalarOp::Max, x, {1}, true)), 1);
  const Shape shape = {x.size(0), node.asSize(node.integer("sample_size"), "'sample_size'")};
  const Value shares = uniform(node, shape, DType::F64) * slice(totals, 1, x.size(1) - 1, 1);
  const Value reached = unsqueeze(totals, {1}) <= unsqueeze(shares, {2});
  return cast(sum(cast(reached, DType::I64), {2}, false), node.dtype("dtype"));
}

Results dropout(const Node& node) {
  const Value x = node.input(0);
  if (!node.hasInput(2) || uniformValueOf(node.input(2)) == 0) {
    return {x, full(node.graph(), {node.opset() < 10 ? x.dtype() : DType::Bool, x.shape()}, 1)};
  }
  const Value wide = widened(x);
  const Value given = node.hasInput(1) ? node.scalarInput(1) : scalar(node.graph(), DType::F32, 0.5);
  Value ratio = where(node.scalarInput(2), cast(given, wide.dtype()), 0);
  ratio = checked(ratio, (ratio >= 0) & (ratio < 1), "its ratio must be from 0 to below 1");
  const Value kept = uniform(node, x.shape(), wide.dtype()) >= ratio;
  return {cast(where(kept, wide / (1 - ratio), 0), x.dtype()), kept};
}

}  // namespace

std::vector<Operator> randomOperators() {
  return {
      {"Bernoulli", bernoulli},
      {"Dropout", dropout},
      {"Multinomial", multinomial},
      {"RandomNormal", randomNormal},
      {"RandomNormalLike", randomNormal},
      {"RandomUniform", randomUniform},
      {"RandomUniformLike", randomUniform},
  };
}

}  // namespace vmx::compiler
