#include "compiler/target/encoded_weights.h"

#include <bit>

#include "compiler/ir/arithmetic.h"
#include "compiler/ir/constants.h"
#include "compiler/ir/views.h"
#include "compiler/target/packing.h"

namespace vmx::compiler {
namespace {

/// The first row of each block, if the matrix is known to repeat it over the block.
Value firstRowsOf(Value matrix, int64_t block) {
  ShapeScope& scope = matrix.graph().scope();
  const Dim blocks = ceilDiv(matrix.size(0), block);
  if (const auto* merged = matrix.madeBy<op::Concat>(); merged != nullptr && merged->axis == 1) {
    std::vector<Value> parts;
    for (const Value part : matrix.op().operands) {
      if (!parts.emplace_back(firstRowsOf(part, block))) return {};
    }
    return concat(parts, 1);
  }
  if ((varyingAxes(matrix) & indexBit(0)) != 0) {
    const auto* view = matrix.madeBy<op::Reindex>();
    const Index split = {scope.index(0, blocks) * block + scope.index(2, block), scope.index(1, matrix.size(1))};
    if (view == nullptr || (indicesOf(substituteIndices(view->index, split)) & indexBit(2)) != 0) return {};
  }
  return reindex(matrix, {blocks, matrix.size(1)}, [&](const Index& at) { return Index{at[0] * block, at[1]}; });
}

}  // namespace

bool staysEncoded(const Selection& selection, Value operand) {
  constexpr int64_t kFewestWeights = 16 << 10;
  return !selection.op().isStatic && operand.op().isStatic && operand.dtype() == DType::F32 && isEncoded(operand) &&
         operand.count().constant() >= kFewestWeights;
}

Value decodedInEachRun(Encoding encoding) {
  encoding.inEachRun = true;
  return dequantize(encoding);
}

std::optional<BlockWeights> blockWeightsOf(Selection& selection) {
  const std::optional<Encoding> given = encodingOf(selection.right());
  if (!given || !given->scale) return std::nullopt;
  // A scale for a whole column is repeated for each block, which adds 3% to int8.
  constexpr int64_t kBlockOfColumns = 128;
  if (given->block == 0 && !staysEncoded(selection, selection.right())) return std::nullopt;
  const DType dtype = given->codes.dtype();
  BlockWeights weights = {std::max(bitsOf(dtype), 4), given->block != 0 ? given->block : kBlockOfColumns};
  constexpr int64_t kShortestBlock = 16;
  constexpr int64_t kLongestBlock = 256;
  if ((weights.bits != 4 && weights.bits != 8) || !std::has_single_bit(static_cast<uint64_t>(weights.block)) ||
      weights.block < kShortestBlock || weights.block > kLongestBlock) {
    selection.passOver("the kernel for blocks needs at most 8 bits, in blocks of 16, 32, 64, 128 or 256");
    return std::nullopt;
  }
  const int middle = isSigned(dtype) ? 0 : 1 << (bitsOf(dtype) - 1);
  const int shift = (1 << (weights.bits - 1)) - middle;
  auto asUnsigned = [&](Value codes) { return cast(shift != 0 ? cast(codes, DType::I32) + shift : codes, DType::U8); };
  const Value zero = given->zero ? given->zero : full(selection.result().graph(), given->codes.type(), 0);
  const Value zeros = firstRowsOf(zero, weights.block);
  weights.scales = firstRowsOf(given->scale, weights.block);
  if (!zeros || !weights.scales) {
    selection.passOver("the kernel for blocks needs them to run along the depth");
    return std::nullopt;
  }
  if (!isEverywhere(zeros, middle)) weights.zeros = asUnsigned(zeros);
  const Shape& shape = given->codes.shape();
  weights.codes = paddedTo(asUnsigned(given->codes), {roundUp(shape[0], weights.block), shape[1]});
  return weights;
}

Value blockMatMul(const Selection& selection, Value left, const BlockWeights& weights, bool roundsLeft, int64_t width) {
  std::vector<Value> operands = {paddedTo(left, {left.size(0), weights.codes.size(0)}),
                                 wordPanelsOf(weights.codes, weights.bits, width), panelsOf(weights.scales, width)};
  if (weights.zeros) operands.push_back(panelsOf(weights.zeros, width));
  return selection.addSums(op::PackedMatMul{weights.bits, weights.block, roundsLeft}, operands,
                           selection.result().type());
}

Value encodedPanelsOf(const Selection& selection, int64_t width) {
  if (!staysEncoded(selection, selection.right())) return {};
  Encoding encoding = *encodingOf(selection.right());
  for (Value* part : {&encoding.zero, &encoding.scale}) {
    if (!*part) continue;
    const Value ofFeatures = repeatedPart(*part, 0);
    if (!ofFeatures) return {};
    *part = selection.convPanelsOf(ofFeatures, width);
  }
  encoding.codes = selection.convPanelsOf(channelsLast(encoding.codes), width);
  return decodedInEachRun(encoding);
}

}  // namespace vmx::compiler
