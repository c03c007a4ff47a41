// Operators that change the dtype.

#include "compiler/onnx/operators.h"
#include "compiler/onnx/ops/floats.h"
#include "format/narrow_float.h"

namespace vmx::compiler {
namespace {

/// float8_e8m0 is an exponent alone, so it is cut from the bits of a float64.
Value toPowerOfTwo(const Node& node, Value x) {
  const std::string mode = node.has("round_mode") ? node.text("round_mode") : "up";
  if (mode != "up" && mode != "down" && mode != "nearest") {
    node.fail({"'round_mode' is '{}', but must be 'up', 'down' or 'nearest'", mode});
  }
  const double carry = mode == "up" ? 0x1p52 - 1 : mode == "nearest" ? 0x1p51 : 0;
  const Value size = abs(cast(x, DType::F64));
  const Value clamped = min(max(size, 0x1p-127), 0x1p127);
  const Value code = map(ScalarOp::ShiftRight, bitcast(clamped, DType::I64) + carry, 52) - (1023 - 127);
  const Value isNumber = node.flag("saturate") ? ~isNan(size) : equal(clamped, size);
  return bitcast(cast(where(isNumber, code, 255), DType::U8), DType::F8E8M0);
}

Value bitCast(const Node& node) {
  const Value x = node.input(0);
  const DType dtype = node.dtype("to");
  if (bitsOf(dtype) != bitsOf(x.dtype())) node.fail({"{} and {} differ in width", nameOf(x.dtype()), nameOf(dtype)});
  return bitcast(x, dtype);
}

Results unchangedStrings(const Node& node, bool givesStrings) {
  if (!node.holdsStrings(0) || !givesStrings) node.refuse("a cast between strings and numbers");
  Results same = node.input(0);
  same.startsWithStrings = true;
  return same;
}

Results castOperator(const Node& node) {
  constexpr int64_t kStringType = 8;
  const bool givesStrings = node.integer("to") == kStringType;
  if (givesStrings || node.holdsStrings(0)) return unchangedStrings(node, givesStrings);
  return castAsAsked(node, node.input(0), node.dtype("to"));
}

Results castLike(const Node& node) {
  if (node.holdsStrings(0) || node.holdsStrings(1)) return unchangedStrings(node, node.holdsStrings(1));
  return castAsAsked(node, node.input(0), node.input(1).dtype());
}

}  // namespace

Value castAsAsked(const Node& node, Value x, DType dtype) {
  if (!isFloat(dtype) || bitsOf(dtype) != 8 || x.dtype() == dtype) return castRounding(x, dtype);
  if (dtype == DType::F8E8M0) return toPowerOfTwo(node, x);
  if (node.integer("saturate", 1) == 0) return cast(x, dtype);
  const double largest = narrowFormatOf(dtype).largest;
  return cast(min(max(asReal(x), -largest), largest), dtype);
}

std::vector<Operator> castOperators() {
  return {
      {"BitCast", bitCast},
      {"Cast", castOperator},
      {"CastLike", castLike},
  };
}

}  // namespace vmx::compiler
