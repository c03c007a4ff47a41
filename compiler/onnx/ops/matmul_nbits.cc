// ONNX Runtime's MatMulNBits.

#include <bit>

#include "compiler/ir/quantized.h"
#include "compiler/onnx/model/runtime_schemas.h"
#include "compiler/onnx/operators.h"
#include "compiler/onnx/ops/floats.h"

namespace vmx::compiler {
namespace {

/// An input of any shape as a matrix.
Value matrixOf(const Node& node, size_t number, Dim rows, Dim columns) {
  const Value given = node.input(number);
  node.require(isEqual(given.count(), rows * columns),
               {"its input {} has shape {}, but must hold {} rows of {}", Dim(static_cast<int64_t>(number)),
                given.shape(), rows, columns});
  return reshape(given, {rows, columns});
}

/// From an input whose `columns` rows each pack `count` codes, the lowest bits first, as [count, columns].
Value unpacked(const Node& node, size_t number, int bits, Dim count, Dim columns) {
  if (node.input(number).dtype() != DType::U8) node.fail({"its packed inputs must be uint8"});
  const int inByte = 8 / bits;
  const Value bytes = reindex(matrixOf(node, number, columns, ceilDiv(count, inByte)), {count, columns},
                              [&](const Index& at) { return Index{at[1], floorDiv(at[0], inByte)}; });
  const Value shifts =
      tabulate(node.graph(), bytes.type(), [&](const Index& at) { return floorMod(at[0], inByte) * bits; });
  return bits == 8 ? bytes : map(ScalarOp::ShiftRight, {bytes, shifts}) & ((1 << bits) - 1);
}

/// The float32 weights [depth, columns].
Value weightsOf(const Node& node, int bits, int64_t block, Dim depth, Dim columns) {
  const Dim blocks = ceilDiv(depth, block);
  const DType dtype = bits == 8 ? DType::U8 : bits == 4 ? DType::U4 : DType::U2;
  const Value codes = slice(cast(unpacked(node, 1, bits, blocks * block, columns), dtype), 0, 0, depth);
  auto spread = [&](Value ofBlocks) {
    if (node.hasInput(4)) {
      return take(ofBlocks, slice(conform(node.input(4), {node.input(4).count()}, "its g_idx"), 0, 0, depth), 0);
    }
    return reindex(ofBlocks, codes.shape(), [&](const Index& at) { return Index{floorDiv(at[0], block), at[1]}; });
  };
  const Value scales = spread(swapLastAxes(matrixOf(node, 2, columns, blocks)));
  if (node.hasInput(3) && isFloat(node.input(3).dtype())) {
    const Value zeros = spread(swapLastAxes(matrixOf(node, 3, columns, blocks)));
    return (cast(codes, DType::F32) - cast(zeros, DType::F32)) * cast(scales, DType::F32);
  }
  const Value zeros = node.hasInput(3) ? spread(cast(unpacked(node, 3, bits, blocks, columns), dtype))
                                       : scalar(node.graph(), dtype, 1 << (bits - 1));
  return dequantize({codes, zeros, scales, block});
}

Value blockMatMul(const Node& node) {
  const int64_t bits = node.integer("bits");
  const int64_t block = node.integer("block_size");
  const Dim depth = node.asSize(node.integer("K"), "its K");
  const Dim columns = node.asSize(node.integer("N"), "its N");
  if (bits != 2 && bits != 4 && bits != 8) node.fail({"'bits' is {}, but must be 2, 4 or 8", bits});
  if (block < 16 || !std::has_single_bit(static_cast<uint64_t>(block))) {
    node.fail({"'block_size' is {}, but must be a power of two from 16 on", block});
  }
  if (node.hasInput(4)) node.require(isAtMost(depth, node.input(4).count()), {"its g_idx is shorter than K"});
  const Value weights = weightsOf(node, static_cast<int>(bits), block, depth, columns);

  const Value x = node.input(0, 1);
  const Shape rows = slice(x.shape(), 0, -1);
  const Value left = reshape(widened(conform(x, join(rows, Shape{depth}), "its input")), {elementCount(rows), depth});
  constexpr int kLevelOfBytes = 4;
  Value y = node.graph().add(op::MatMul{.mayRoundLeft = node.integer("accuracy_level") == kLevelOfBytes},
                             {left, cast(weights, left.dtype())}, {left.dtype(), {left.size(0), columns}});
  if (node.hasInput(5)) y = y + widened(conform(node.input(5), {columns}, "its bias"));
  return cast(reshape(y, join(rows, Shape{columns})), x.dtype());
}

}  // namespace

std::vector<Operator> blockProductOperators() { return {{"MatMulNBits", blockMatMul, kMicrosoftDomain}}; }

}  // namespace vmx::compiler
