// Operators that work element by element.

#include <numbers>

#include "compiler/onnx/operators.h"
#include "compiler/onnx/ops/floats.h"

namespace vmx::compiler {
namespace {

/// An operator that is one scalar op on its inputs.
Operator direct(std::string_view name, ScalarOp op) {
  return {name, [op](const Node& node) { return map(op, node.inputs()); }};
}

/// An operator that folds any number of inputs by a scalar op.
Operator variadic(std::string_view name, ScalarOp op) {
  return {name, [op](const Node& node) {
            Value total = node.input(0);
            for (size_t i = 1; i < node.inputs().size(); ++i) total = map(op, total, node.input(i));
            return total;
          }};
}

Value divisorOf(const Node& node) {
  const Value divisor = node.input(1);
  return isFloat(divisor.dtype()) ? divisor : checked(divisor, ~equal(divisor, 0), "an integer is divided by 0");
}

Value divide(const Node& node) { return node.input(0) / divisorOf(node); }

Value modulo(const Node& node) {
  const Value a = node.input(0);
  const Value b = divisorOf(node);
  const Value remainder = isFloat(a.dtype()) ? map(ScalarOp::Remainder, a, b) : a - a / b * b;
  if (node.flag("fmod") || isUnsigned(a.dtype())) return remainder;
  const Value zero = isFloat(a.dtype()) ? where(b < 0, scalar(node.graph(), a.dtype(), -0.0), 0) : remainder;
  return where(equal(remainder, 0), zero, where((remainder < 0) ^ (b < 0), remainder + b, remainder));
}

Value integerPower(Value x, Value y) {
  const Value exact = pow(cast(x, DType::I64), cast(y, DType::I64));
  if (!isFloat(y.dtype())) return cast(exact, x.dtype());
  const Value root = cast(pow(cast(x, DType::F64), cast(y, DType::F64)), DType::I64);
  return cast(where(equal(cast(cast(y, DType::I64), y.dtype()), y), exact, root), x.dtype());
}

Value power(const Node& node) {
  const Value x = node.input(0);
  const Value y = node.input(1);
  const std::optional<double> exponent = uniformValueOf(y);
  if (exponent == 1 || exponent == 2 || exponent == 3) {
    const Value base = widened(broadcastTo(x, broadcastShapes(node.graph(), x.shape(), y.shape())));
    return cast(exponent == 1 ? base : exponent == 2 ? base * base : base * base * base, x.dtype());
  }
  if (!isFloat(x.dtype())) return integerPower(x, y);
  const DType wide = y.dtype() == x.dtype() ? accumulatorOf(x.dtype()) : DType::F64;
  return cast(pow(cast(x, wide), cast(y, wide)), x.dtype());
}

Value meanOfInputs(const Node& node) {
  Value total = widened(node.input(0));
  for (size_t i = 1; i < node.inputs().size(); ++i) total = total + widened(node.input(i));
  return cast(total / static_cast<double>(node.inputs().size()), node.input(0).dtype());
}

Value bitShift(const Node& node) {
  const std::string direction = node.text("direction");
  if (direction != "LEFT" && direction != "RIGHT") {
    node.fail({"'direction' is '{}', but must be 'LEFT' or 'RIGHT'", direction});
  }
  return map(direction == "LEFT" ? ScalarOp::ShiftLeft : ScalarOp::ShiftRight, node.inputs());
}

Value isInfinite(const Node& node) {
  const Value x = widened(node.input(0));
  auto detects = [&](std::string_view side) { return scalar(node.graph(), DType::Bool, node.flag(side) ? 1 : 0); };
  return (equal(x, kInfinity) & detects("detect_positive")) | (equal(x, -kInfinity) & detects("detect_negative"));
}

Value sign(const Node& node) {
  const Value x = node.input(0);
  return where(x > 0, 1, isUnsigned(x.dtype()) ? x : where(x < 0, -1, x));
}

// The formulas below neither cancel near 0 or 1 nor overflow before their result does.

/// From here on, x * x + 1 is x * x in every dtype.
constexpr double kLarge = 0x1p28;

/// An odd function, from its values for x > 0.
Value odd(Value x, Value ofSize) { return where(x > 0, ofSize, where(x < 0, -ofSize, x)); }

Value atan(Value x) { return map(ScalarOp::Atan, {x}); }
Value asin(Value x) { return atan(x / sqrt((1 - x) * (1 + x))); }
Value acos(Value x) { return 2 * atan(sqrt((1 - x) / (1 + x))); }

Value halfExp(Value x) {
  const Value root = exp(x * 0.5);
  return root * 0.5 * root;
}

Value sinh(Value x) {
  const Value grown = expm1(abs(x));
  return odd(x, where(abs(x) < 40, 0.5 * (grown + grown / (grown + 1)), halfExp(abs(x))));
}

Value cosh(Value x) {
  const Value grown = exp(abs(x));
  return where(abs(x) < 40, 0.5 * (grown + 1 / grown), halfExp(abs(x)));
}

Value asinh(Value x) {
  const Value size = abs(x);
  const Value moderate = log1p(size + x * x / (1 + sqrt(1 + x * x)));
  return odd(x, where(size < kLarge, moderate, log(size) + std::numbers::ln2));
}

Value acosh(Value x) {
  const Value above = x - 1;
  return where(x < kLarge, log1p(above + sqrt(above) * sqrt(x + 1)), log(x) + std::numbers::ln2);
}

Value atanh(Value x) { return odd(x, 0.5 * log1p(2 * abs(x) / (1 - abs(x)))); }

/// An operator that is a formula of its one input.
Operator formula(std::string_view name, Value (*apply)(Value)) {
  return {name, [apply](const Node& node) { return cast(apply(asReal(node.input(0))), node.input(0).dtype()); }};
}

}  // namespace

std::vector<Operator> elementwiseOperators() {
  return {
      direct("Abs", ScalarOp::Abs),
      direct("Add", ScalarOp::Add),
      direct("And", ScalarOp::And),
      direct("Atan", ScalarOp::Atan),
      direct("BitwiseAnd", ScalarOp::And),
      direct("BitwiseNot", ScalarOp::Not),
      direct("BitwiseOr", ScalarOp::Or),
      direct("BitwiseXor", ScalarOp::Xor),
      direct("Ceil", ScalarOp::Ceil),
      direct("Cos", ScalarOp::Cos),
      direct("Equal", ScalarOp::Equal),
      direct("Exp", ScalarOp::Exp),
      direct("Expm1", ScalarOp::Expm1),
      direct("Floor", ScalarOp::Floor),
      direct("Less", ScalarOp::Less),
      direct("LessOrEqual", ScalarOp::AtMost),
      direct("Log", ScalarOp::Log),
      direct("Log1p", ScalarOp::Log1p),
      direct("Mul", ScalarOp::Mul),
      direct("Neg", ScalarOp::Neg),
      direct("Not", ScalarOp::Not),
      direct("Or", ScalarOp::Or),
      direct("Round", ScalarOp::Round),
      direct("Sin", ScalarOp::Sin),
      direct("Sqrt", ScalarOp::Sqrt),
      direct("Sub", ScalarOp::Sub),
      direct("Tan", ScalarOp::Tan),
      direct("Tanh", ScalarOp::Tanh),
      direct("Where", ScalarOp::Select),
      direct("Xor", ScalarOp::Xor),
      variadic("Max", ScalarOp::Max),
      variadic("Min", ScalarOp::Min),
      variadic("Sum", ScalarOp::Add),
      formula("Acos", acos),
      formula("Acosh", acosh),
      formula("Asin", asin),
      formula("Asinh", asinh),
      formula("Atanh", atanh),
      formula("Cosh", cosh),
      formula("Sinh", sinh),
      formula("Erf", [](Value x) { return map(ScalarOp::Erf, {x}); }),
      {"BitShift", bitShift},
      {"Div", divide},
      {"Greater", [](const Node& node) { return node.input(0) > node.input(1); }},
      {"GreaterOrEqual", [](const Node& node) { return node.input(0) >= node.input(1); }},
      {"IsInf", isInfinite},
      {"IsNaN", [](const Node& node) { return isNan(node.input(0)); }},
      {"Mean", meanOfInputs},
      {"Mod", modulo},
      {"Pow", power},
      {"Reciprocal", [](const Node& node) { return 1 / node.input(0); }},
      {"Sign", sign},
  };
}

}  // namespace vmx::compiler
