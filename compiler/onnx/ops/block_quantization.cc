// ONNX Runtime's operators on weights that are quantised in blocks.

#include <bit>
#include <span>

#include "compiler/onnx/model/runtime_schemas.h"
#include "compiler/onnx/operators.h"
#include "compiler/onnx/ops/floats.h"
#include "compiler/onnx/ops/quantization.h"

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
  return unpackCodes(node, swapLastAxes(matrixOf(node, number, columns, ceilDiv(count, 8 / bits))), 0, bits, count);
}

int64_t blockSizeOf(const Node& node) {
  const int64_t block = node.integer("block_size");
  if (block < 16 || !std::has_single_bit(static_cast<uint64_t>(block))) {
    node.fail({"'block_size' is {}, but must be a power of two from 16 on", block});
  }
  return block;
}

/// The float32 weights [depth, columns].
Value weightsOf(const Node& node, int bits, int64_t block, Dim depth, Dim columns) {
  const Dim blocks = ceilDiv(depth, block);
  const Value codes = slice(unpacked(node, 1, bits, blocks * block, columns), 0, 0, depth);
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
  const Value zeros = node.hasInput(3) ? spread(unpacked(node, 3, bits, blocks, columns))
                                       : scalar(node.graph(), codes.dtype(), 1 << (bits - 1));
  return dequantize({codes, zeros, scales, block});
}

Value blockMatMul(const Node& node) {
  const int64_t bits = node.integer("bits");
  const int64_t block = blockSizeOf(node);
  const Dim depth = node.asSize(node.integer("K"), "its K");
  const Dim columns = node.asSize(node.integer("N"), "its N");
  if (bits != 2 && bits != 4 && bits != 8) node.fail({"'bits' is {}, but must be 2, 4 or 8", bits});
  if (node.flag("weight_prepacked")) node.refuse("weights that are packed for one kind of GPU");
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

/// What the 16 codes of bitsandbytes stand for: a float of 4 bits, or a quantile of the normal distribution.
std::vector<float> levelsOf(const Node& node) {
  const int64_t type = node.integer("quant_type");
  if (type == 1) {
    return {-1.0F,
            -0.6961928009986877F,
            -0.5250730514526367F,
            -0.39491748809814453F,
            -0.28444138169288635F,
            -0.18477343022823334F,
            -0.09105003625154495F,
            0.0F,
            0.07958029955625534F,
            0.16093020141124725F,
            0.24611230194568634F,
            0.33791524171829224F,
            0.44070982933044434F,
            0.5626170039176941F,
            0.7229568362236023F,
            1.0F};
  }
  if (type != 0) node.fail({"'quant_type' is {}, but must be 0 or 1", type});
  std::vector<float> levels;
  for (const float sign : {1.0F, -1.0F}) {
    for (const float twelfths : {0.0F, 0.0625F, 8.0F, 12.0F, 4.0F, 6.0F, 2.0F, 3.0F})
      levels.push_back(sign * twelfths / 12);
  }
  return levels;
}

/// By a tree of selects, which is several times faster than a gather from so small a table.
Value levelAt(Value codes, std::span<const float> levels) {
  if (levels.size() == 1) return scalar(codes.graph(), DType::F32, levels[0]);
  const size_t half = levels.size() / 2;
  return where(equal(codes & static_cast<double>(half), 0), levelAt(codes, levels.first(half)),
               levelAt(codes, levels.last(half)));
}

/// The codes of the weights [N, K] lie in one row, the high half of a byte first. They are decoded in each run, since
/// no kernel takes levels that are not evenly spaced.
Value bnb4MatMul(const Node& node) {
  const int64_t block = blockSizeOf(node);
  const Shape stored = {node.asSize(node.integer("N"), "its N"), node.asSize(node.integer("K"), "its K")};
  const Dim count = elementCount(stored);
  const Dim pairs = ceilDiv(count, 2);
  const Value codes = unpackCodes(node, matrixOf(node, 1, 1, pairs), 1, 4, 2 * pairs);
  const Value peaks = cast(matrixOf(node, 2, 1, ceilDiv(count, block)), DType::F32);
  // In the order in which the matmul reads them.
  auto arranged = [&](Value row, const std::function<Dim(Dim)>& place) {
    const Value matrix = reindex(row, stored, [&](const Index& at) { return Index{0, place(flatten(at, stored))}; });
    return node.flag("transB") ? swapLastAxes(matrix) : matrix;
  };
  const Value bytes =
      map(ScalarOp::Copy, {cast(arranged(codes, [](Dim at) { return at + 1 - 2 * floorMod(at, 2); }), DType::U8)});
  Value scales = arranged(peaks, [&](Dim at) { return floorDiv(at, block); });
  if (node.flag("transB") && floorMod(stored[1], block) == 0) {
    const Value ofBlocks = map(ScalarOp::Copy, {swapLastAxes(reshape(peaks, {stored[0], floorDiv(stored[1], block)}))});
    scales = reindex(ofBlocks, bytes.shape(), [&](const Index& at) { return Index{floorDiv(at[0], block), at[1]}; });
  }
  const Value weights = levelAt(dequantize({.codes = bytes, .inEachRun = true}), levelsOf(node)) * scales;
  const Value x = widened(node.input(0, 1));
  return cast(matmul(x, cast(weights, x.dtype())), node.input(0).dtype());
}

/// Only the rows that are asked for are decoded. Data of uint8 packs its codes along the last axis.
Value gatherBlockQuantized(const Node& node) {
  const Value data = node.input(0, 1);
  const Value indices = cast(node.input(1), DType::I64);
  const int axis = node.axis(node.integer("gather_axis"), data.rank());
  const int blocked = node.axis(node.integer("quantize_axis"), data.rank());
  const int64_t block = blockSizeOf(node);
  const bool isPacked = data.dtype() == DType::U8;
  const int64_t bits = node.integer("bits");
  if (!isPacked && data.dtype() != DType::U4 && data.dtype() != DType::I4)
    node.fail("its data must be int4, uint4 or uint8");
  if (isPacked && (blocked != data.rank() - 1 || axis == blocked))
    node.fail("data of uint8 must have its blocks, and no gather, along the last axis");
  const Dim length = data.size(blocked) * (isPacked ? 8 / bitsOf(codeTypeOf(node, bits)) : 1);
  const Shape ofBlocks = replaced(data.shape(), blocked, ceilDiv(length, block));

  const Value positions = checkedPositions(indices, data.size(axis));
  const int along = blocked > axis ? blocked + indices.rank() - 1 : blocked;
  auto rowsOf = [&](Value table, const Shape& shape, bool packs, Value at) {
    const Dim count = shape[blocked];
    table = conform(table, packs ? replaced(shape, blocked, ceilDiv(count, 8 / bits)) : shape, "a table");
    return packs ? unpackCodes(node, take(table, at, axis), along, bits, count) : take(table, at, axis);
  };
  const Value codes = rowsOf(data, replaced(data.shape(), blocked, length), isPacked, positions);
  auto spread = [&](Value table, bool packs) {
    if (axis == blocked) return rowsOf(table, ofBlocks, packs, positions / static_cast<double>(block));
    return reindex(rowsOf(table, ofBlocks, packs, positions), codes.shape(),
                   [&](const Index& at) { return replaced(at, along, floorDiv(at[along], block)); });
  };
  Value zeros = isPacked ? scalar(node.graph(), codes.dtype(), 1 << (bits - 1)) : Value();
  if (node.hasInput(3)) zeros = spread(node.input(3), isPacked);
  return cast(dequantize({codes, zeros, cast(spread(node.input(2), false), DType::F32)}), node.input(2).dtype());
}

}  // namespace

std::vector<Operator> blockQuantizationOperators() {
  return {
      {"GatherBlockQuantized", gatherBlockQuantized, kMicrosoftDomain},
      {"MatMulBnb4", bnb4MatMul, kMicrosoftDomain},
      {"MatMulNBits", blockMatMul, kMicrosoftDomain},
  };
}

}  // namespace vmx::compiler
