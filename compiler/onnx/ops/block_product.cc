// ONNX Runtime's MatMulNBits.

#include <bit>

#include "compiler/ir/quantized.h"
#include "compiler/onnx/operators.h"
#include "compiler/onnx/ops/floats.h"
#include "compiler/onnx/runtime_schemas.h"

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

Value dequantized(const Node& node, const BlockWeights& weights, Dim depth) {
  const Value codes = cast(slice(weights.codes, 0, 0, depth), DType::F32);
  auto spread = [&](Value ofBlocks) {
    ofBlocks = cast(ofBlocks, DType::F32);
    if (node.hasInput(4))
      return take(ofBlocks, slice(conform(node.input(4), {node.input(4).count()}, "its g_idx"), 0, 0, depth), 0);
    return reindex(ofBlocks, codes.shape(),
                   [&](const Index& at) { return Index{floorDiv(at[0], weights.block), at[1]}; });
  };
  return (weights.zeros ? codes - spread(weights.zeros) : codes - (1 << (weights.bits - 1))) * spread(weights.scales);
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
  const Dim blocks = ceilDiv(depth, block);
  BlockWeights weights = {static_cast<int>(bits), block};
  weights.codes = unpacked(node, 1, weights.bits, blocks * block, columns);
  weights.scales = swapLastAxes(matrixOf(node, 2, columns, blocks));
  if (node.hasInput(3)) {
    weights.zeros = isFloat(node.input(3).dtype()) ? swapLastAxes(matrixOf(node, 3, columns, blocks))
                                                   : unpacked(node, 3, weights.bits, blocks, columns);
  }

  const Value x = node.input(0, 1);
  const Shape rows = slice(x.shape(), 0, -1);
  const Value left = reshape(widened(conform(x, join(rows, Shape{depth}), "its input")), {elementCount(rows), depth});
  constexpr int64_t kLongestBlock = 256;
  const bool hasKernel = node.graph().backend == Backend::Cpu && bits != 2 && block <= kLongestBlock &&
                         !node.hasInput(4) && (!weights.zeros || weights.zeros.dtype() == DType::U8) &&
                         left.dtype() == DType::F32;
  constexpr int kLevelOfBytes = 4;
  Value y = hasKernel ? blockProduct(left, weights, node.integer("accuracy_level") == kLevelOfBytes)
                      : matmul(left, cast(dequantized(node, weights, depth), left.dtype()));
  if (node.hasInput(5)) y = y + widened(conform(node.input(5), {columns}, "its bias"));
  return cast(reshape(y, join(rows, Shape{columns})), x.dtype());
}

}  // namespace

std::vector<Operator> blockProductOperators() { return {{"MatMulNBits", blockMatMul, kMicrosoftDomain}}; }

}  // namespace vmx::compiler
