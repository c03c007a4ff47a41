// Tries the kernels from the fastest down: exact bytes, quantised blocks, rounded operands, packed weights, and
// operands that are packed in each run. A depthwise convolution becomes a reduction over windows, for which the nest
// has a schedule.

#include <limits>

#include "compiler/cpu/conv/stages.h"
#include "compiler/cpu/passes/narrow_convs.h"
#include "compiler/cpu/passes/passes.h"
#include "compiler/cpu/passes/rounded_kernels.h"
#include "compiler/cpu/tuning.h"
#include "compiler/ir/arithmetic.h"
#include "compiler/ir/constants.h"
#include "compiler/ir/quantized.h"
#include "compiler/ir/views.h"
#include "compiler/passes/projection.h"
#include "compiler/target/encoded_weights.h"
#include "compiler/target/integer_kernels.h"
#include "compiler/target/packing.h"

namespace vmx::compiler {
namespace {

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
    return blockMatMul(selection, selection.left(), *blocks, selection.op().as<op::MatMul>()->mayRoundLeft, width);
  }
  if (hasFloatWeights && (format == WeightFormat::Int8 || format == WeightFormat::Int4)) {
    return blockMatMul(selection, selection.left(), inBlocks(weights, format), true, width);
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
