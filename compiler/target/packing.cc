#include "compiler/target/packing.h"

#include <algorithm>

#include "compiler/ir/arithmetic.h"
#include "compiler/ir/constants.h"
#include "compiler/ir/views.h"

namespace vmx::compiler {
namespace {

constexpr int64_t kSplitBlock = 32;

/// For 5 or 6 bits.
Value splitPanelsOf(Value codes, int bits, int64_t width) {
  const Dim panels = ceilDiv(codes.size(1), width);
  const Dim blocks = floorDiv(codes.size(0), kSplitBlock);
  auto plane = [&](int lowestBit, int fieldBits) {
    const int64_t fields = 8 / fieldBits;
    Value words;
    for (int64_t field = 0; field < fields; ++field) {
      auto source = [&](const Index& at) {
        return Index{at[1] * kSplitBlock + (at[2] * fields + field) * kBytesInWord + at[4], at[0] * width + at[3]};
      };
      const Value rows =
          pad(codes, {panels, blocks, fieldBits, width, kBytesInWord}, source, scalar(codes.graph(), DType::U8, 0));
      const Value own = map(ScalarOp::ShiftRight, rows, lowestBit) & ((1 << fieldBits) - 1);
      words = field == 0 ? own : words | map(ScalarOp::ShiftLeft, own, static_cast<double>(field * fieldBits));
    }
    return words;
  };
  return reshape(concat({plane(0, 4), plane(4, bits - 4)}, 2), {panels, blocks * bits, width, kBytesInWord});
}

}  // namespace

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
  if (bits % 4 != 0) return splitPanelsOf(codes, bits, width);
  const int64_t rowsInWord = 32 / bits;
  const Shape shape = {ceilDiv(codes.size(1), width), ceilDiv(codes.size(0), rowsInWord), width, kBytesInWord};
  auto from = [&](int row) {
    auto source = [&](const Index& at) { return Index{at[1] * rowsInWord + at[3] + row, at[0] * width + at[2]}; };
    return pad(codes, shape, source, scalar(codes.graph(), DType::U8, 0));
  };
  return bits == 8 ? from(0) : from(0) | map(ScalarOp::ShiftLeft, from(kBytesInWord), 4);
}

Value columnsOfWordPanels(Value panels, int bits, Value columns) {
  const int64_t width = panels.size(2).constant();
  const int last = columns.rank() - 1;
  const Value panel = columns / static_cast<double>(width);
  const Value column = columns & static_cast<double>(width - 1);
  const Dim k = axesOf(columns)[last];
  const Dim group = floorDiv(floorMod(k, kSplitBlock), kBytesInWord);
  auto field = [&](int firstWord, int fieldBits) {
    const Dim word = floorDiv(k, kSplitBlock) * bits + firstWord + floorDiv(group * fieldBits, 8);
    const Value bytes =
        gather(panels, columns.shape(), {0, word, 0, floorMod(k, kBytesInWord)}, {0, 2}, {panel, column});
    const Value shift = tabulate(panels.graph(), {DType::I32, columns.shape()},
                                 [&](const Index&) { return floorMod(group * fieldBits, 8); });
    return map(ScalarOp::ShiftRight, {cast(bytes, DType::U32), cast(shift, DType::U32)}) & ((1 << fieldBits) - 1);
  };
  return bits % 4 == 0 ? field(0, bits) : field(0, 4) + field(4, bits - 4) * 16;
}

}  // namespace vmx::compiler
