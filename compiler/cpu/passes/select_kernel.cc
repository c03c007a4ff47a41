// Tries the kernels from the fastest down: exact bytes, quantised blocks, rounded operands, packed weights, and
// operands that are packed in each run. A depthwise convolution becomes a reduction over windows, for which the nest
// has a schedule.

#include <bit>
#include <limits>

#include "compiler/cpu/conv/stages.h"
#include "compiler/cpu/passes/block_weights.h"
#include "compiler/cpu/passes/integer_kernels.h"
#include "compiler/cpu/passes/narrow_convs.h"
#include "compiler/cpu/passes/packing.h"
#include "compiler/cpu/passes/passes.h"
#include "compiler/cpu/passes/rounded_kernels.h"
#include "compiler/cpu/tuning.h"
#include "compiler/ir/arithmetic.h"
#include "compiler/ir/constants.h"
#include "compiler/ir/quantized.h"
#include "compiler/ir/views.h"
#include "compiler/passes/projection.h"

namespace vmx::compiler {
namespace {

/// Whether an operand is quantised weights that would make the file too much larger as float32.
bool staysEncoded(const Selection& selection, Value operand) {
  constexpr int64_t kFewestWeights = 16 << 10;
  return !selection.op().isStatic && operand.op().isStatic && operand.dtype() == DType::F32 && isEncoded(operand) &&
         operand.count().constant() >= kFewestWeights;
}

Value decodedInEachRun(Encoding encoding) {
  encoding.inEachRun = true;
  return dequantize(encoding);
}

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

/// The model's own blocks, if the kernel for blocks takes them.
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

Value blockMatMul(const Selection& selection, const BlockWeights& weights, bool roundsLeft, int64_t width) {
  const Value left = selection.left();
  std::vector<Value> operands = {paddedTo(left, {left.size(0), weights.codes.size(0)}),
                                 wordPanelsOf(weights.codes, weights.bits, width), panelsOf(weights.scales, width)};
  if (weights.zeros) operands.push_back(panelsOf(weights.zeros, width));
  return selection.addSums(op::PackedMatMul{weights.bits, weights.block, roundsLeft}, operands,
                           selection.result().type());
}

/// Whether the weights have so few columns that they are better left as rows, for dot products.
bool wastesPanel(Value weights) {
  const int64_t depth = weights.size(0).constant();
  const int64_t mostColumns = depth >= tuning::kDeepestNarrowPanel ? kWidestVector : tuning::kMostDots;
  return depth >= tuning::kShallowestDot && weights.size(1).constant() <= mostColumns;
}

Value selectMatMul(Selection& selection, const Isa& isa, const CpuOptions& options) {
  const WeightFormat format = options.weights;
  const Type& type = selection.result().type();
  const Value weights = selection.right();
  const int64_t width = isa.baselineFor(operandTypesFor(type.dtype)).tile.columns;
  const bool hasFloatWeights = isProjection(selection.op()) && type.dtype == DType::F32;
  if (const Value exact =
          selectIntegerMatMul(selection, isa.leftBytes, isa.baselineFor(operandTypesFor(isa.leftBytes)).tile.columns)) {
    return exact;
  }
  if (const std::optional<BlockWeights> blocks = hasFloatWeights ? blockWeightsOf(selection) : std::nullopt) {
    return blockMatMul(selection, *blocks, selection.op().as<op::MatMul>()->mayRoundLeft, width);
  }
  if (hasFloatWeights && (format == WeightFormat::Int8 || format == WeightFormat::Int4)) {
    return blockMatMul(selection, inBlocks(weights, format), true, width);
  }
  if (!isProjection(selection.op()) || staysEncoded(selection, weights)) {
    if (weights.op().isStatic && weights.rank() > 2) {
      selection.passOver("a batch of weights is packed in each run, and only one matrix beforehand");
    }
    std::vector<Value> operands = selection.op().operands;
    for (Value& operand : operands) {
      if (staysEncoded(selection, operand)) operand = decodedInEachRun(*encodingOf(operand));
    }
    const bool rounds = operands == selection.op().operands && roundedTypeOf(selection, options) == DType::BF16;
    return selection.addSums(op::MatMul{.declared = rounds ? DType::BF16 : DType::None}, operands, type);
  }
  if (wastesPanel(weights))
    return selection.addSums(op::PackedMatMul{}, {selection.left(), swapLastAxes(weights)}, type);
  if (const DType rounded = roundedTypeOf(selection, options); rounded != type.dtype) {
    return selectRoundedMatMul(selection, rounded, isa.baselineFor(operandTypesFor(rounded)).tile.columns);
  }
  // narrowWeights would find the same dtype, but only once all the weights had been widened in memory.
  const Value panels = cast(panelsOf(weights, width), hasFloatWeights ? sourceTypeOf(weights) : type.dtype);
  return selection.addSums(op::PackedMatMul{}, {selection.left(), panels}, type);
}

/// Training leaves such numbers in the dead channels of convolutions, and they slow some CPUs a hundredfold.
Value withoutSubnormals(Value weights) {
  if (weights.dtype() != DType::F32 || !weights.op().isStatic) return weights;
  return where(abs(weights) < std::numeric_limits<float>::min(), 0, weights);
}

/// The codes are packed while compiling. None unless each feature has one scale and zero point.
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

Value selectConv(Selection& selection, const Isa& isa, const CpuOptions& options) {
  if (selection.isThin() || hasGroupsWithinVector(selection)) return selectWindow(selection);
  if (const Value exact =
          selectIntegerConv(selection, isa.leftBytes, isa.baselineFor(operandTypesFor(isa.leftBytes)).tile.columns)) {
    return exact;
  }
  if (const Value shifted =
          selectFewFeatures(selection, withoutSubnormals(selection.right()), isa.baselineFor({}).tile.columns))
    return shifted;
  const DType dtype = selection.result().dtype();
  const DType rounded = staysEncoded(selection, selection.right()) ? dtype : roundedTypeOf(selection, options);
  const int64_t widest = isa.baselineFor(operandTypesFor(rounded)).tile.columns;
  if (const Value byRows = selectFewChannels(selection, withoutSubnormals(selection.right()), rounded, widest)) {
    return byRows;
  }
  const op::Window& window = selection.op().as<op::Conv>()->window;
  // Winograd's transformed weights and sums take four times the room, so narrower panels keep them in the cache.
  const bool isNarrow = options.winograd && dtype == DType::F32 && suitsWinograd(window);
  const int64_t width = widest / (isNarrow ? 2 : 1);
  if (rounded != dtype) return selectRoundedConv(selection, withoutSubnormals(selection.right()), rounded, width);
  Value panels = encodedPanelsOf(selection, width);
  if (!panels) panels = selection.convPanelsOf(channelsLast(withoutSubnormals(selection.right())), width);
  return channelsFirst(
      selection.addConvOfPanels(channelsLast(selection.left()), panels, window, selection.right().size(0)));
}

}  // namespace

Value selectCpuKernel(Selection& selection, const Isa& isa, const CpuOptions& options) {
  return selection.op().is<op::Conv>() ? selectConv(selection, isa, options) : selectMatMul(selection, isa, options);
}

}  // namespace vmx::compiler
