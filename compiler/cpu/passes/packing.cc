#include "compiler/cpu/passes/packing.h"

#include <algorithm>

#include "compiler/ir/arithmetic.h"
#include "compiler/ir/constants.h"
#include "compiler/ir/views.h"

namespace vmx::compiler {

Value paddedTo(Value x, const Shape& shape, Value fill) {
  if (shape == x.shape()) return x;
  return pad(x, shape, [](const Index& at) { return at; }, fill ? fill : scalar(x.graph(), x.dtype(), 0));
}

bool isEverywhere(Value integers, int64_t number) {
  while (integers.op().is<op::Reindex, op::Reshape>()) integers = integers.operand(0);
  if (integers.op().is<op::Concat>()) {
    return std::ranges::all_of(integers.op().operands, [&](Value part) { return isEverywhere(part, number); });
  }
  const auto* constant = integers.madeBy<op::Constant>();
  if (constant == nullptr) return uniformValueOf(integers) == static_cast<double>(number);
  for (int64_t i = 0; i < integers.count().constant(); ++i) {
    if (integerAt(constant->data, integers.dtype(), i) != number) return false;
  }
  return true;
}

Value panelsOf(Value matrix, int64_t width) {
  return pad(
      matrix, {ceilDiv(matrix.size(1), width), matrix.size(0), width},
      [&](const Index& at) { return Index{at[1], at[0] * width + at[2]}; }, scalar(matrix.graph(), matrix.dtype(), 0));
}

Value pairPanelsOf(Value matrix, int64_t width) {
  return pad(
      matrix, {ceilDiv(matrix.size(1), width), ceilDiv(matrix.size(0), 2), width, 2},
      [&](const Index& at) { return Index{at[1] * 2 + at[3], at[0] * width + at[2]}; },
      scalar(matrix.graph(), matrix.dtype(), 0));
}

Value wordPanelsOf(Value codes, int bits, int64_t width) {
  const int64_t rowsInWord = 32 / bits;
  const Shape shape = {ceilDiv(codes.size(1), width), ceilDiv(codes.size(0), rowsInWord), width, kBytesInWord};
  auto from = [&](int row) {
    auto source = [&](const Index& at) { return Index{at[1] * rowsInWord + at[3] + row, at[0] * width + at[2]}; };
    return pad(codes, shape, source, scalar(codes.graph(), DType::U8, 0));
  };
  return bits == 8 ? from(0) : from(0) | map(ScalarOp::ShiftLeft, from(kBytesInWord), 4);
}

}  // namespace vmx::compiler
