// A CPU that multiplies bfloat16 takes the operands as those. Any other x86-64 takes int16, with a scale for each row
// of the left operand and each column of the right one.

#include "compiler/cpu/passes/rounded_kernels.h"

#include <limits>

#include "compiler/cpu/passes/passes.h"
#include "compiler/cpu/tuning.h"
#include "compiler/ir/arithmetic.h"
#include "compiler/ir/views.h"
#include "compiler/passes/projection.h"
#include "compiler/shape/proof.h"
#include "compiler/target/packing.h"

namespace vmx::compiler {
namespace {

/// The codes of a vector have an error of 0.29 against a size of 32767 / sqrt(depth). Up to this depth, that is at most
/// half of bfloat16's.
constexpr int64_t kDeepestShorts = 8192;

Dim depthOf(const Op& op) {
  const Value right = op.operands[1];
  return op.is<op::Conv>() ? elementCount(slice(right.shape(), 1)) : right.size(-2);
}

bool mayRound(const Op& op, bool isAsked) {
  const auto* matmul = op.as<op::MatMul>();
  if ((matmul == nullptr && !op.is<op::Conv>()) || (matmul != nullptr && matmul->isExact) || op.isStatic ||
      op.result().dtype() != DType::F32 || provablyLess(depthOf(op), tuning::kShallowestRounded)) {
    return false;
  }
  return isAsked || std::ranges::all_of(op.operands, [](Value x) { return sourceTypeOf(x) == DType::BF16; });
}

/// Whether each result is a sum over one row of the left operand, and there are enough of them to pay for rounding it.
bool suitsShorts(const Selection& selection) {
  const Op& op = selection.op();
  if (!selection.right().op().isStatic) return false;
  const auto* conv = op.as<op::Conv>();
  if (conv != nullptr && (conv->groups != 1 || elementCount(conv->window.taps) != 1 ||
                          conv->window.before != Shape(conv->window.before.size(), 0) ||
                          slice(selection.left().shape(), 2) != slice(op.result().shape(), 2) ||
                          elementCount(conv->window.strides) != 1)) {
    return false;
  }
  return (conv != nullptr || isProjection(op)) &&
         isWithin(depthOf(op), tuning::kShallowestShorts, kDeepestShorts + 1) == 1 &&
         provablyAtMost(tuning::kFewestShortColumns, op.result().size(1));
}

struct Shorts {
  Value codes;
  Value scales;
};

/// Each vector along the axis gets a length of 32767. By the inequality of Cauchy and Schwarz, no sum of the products
/// of two such vectors then leaves int32, however long they are.
Shorts inShorts(Value x, int axis) {
  const Value wide = cast(x, DType::F64);
  const Value length = sqrt(sum(wide * wide, {axis}, true));
  const Value scales = map(ScalarOp::Copy, {max(cast(length / 32766, DType::F32), std::numeric_limits<float>::min())});
  return {cast(map(ScalarOp::Round, {x * (1 / scales)}), DType::I16), scales};
}

Value inWholePairs(Value x) { return paddedTo(x, replaced(x.shape(), x.rank() - 1, roundUp(x.size(-1), 2))); }

}  // namespace

bool wantsBrainFloats(const Graph& graph, bool isAsked) {
  bool wants = false;
  forEachOp(graph.body(), [&](const Op& op) { wants = wants || mayRound(op, isAsked); });
  return wants;
}

DType roundedTypeOf(Selection& selection, const CpuOptions& options) {
  const DType own = selection.result().dtype();
  if (!mayRound(selection.op(), options.roundsOperands)) return own;
  const auto* conv = selection.op().as<op::Conv>();
  if (conv != nullptr && conv->groups != 1 && floorMod(selection.right().size(1), 2) != 0) {
    selection.passOver("products of 16 bits need an even number of channels in a group");
    return own;
  }
  if (options.multipliesBrainFloats) return DType::BF16;
  selection.passOver("products of bfloat16 need a CPU with AVX512-BF16 or Arm's BF16");
  return options.roundsOperands && options.multipliesShorts && suitsShorts(selection) ? DType::I16 : own;
}

Value selectRoundedMatMul(const Selection& selection, DType dtype, int64_t panelWidth) {
  const Shape& shape = selection.result().shape();
  auto multiply = [&](Value left, Value right) {
    return selection.addSums(op::PackedMatMul{}, {inWholePairs(left), pairPanelsOf(right, panelWidth)},
                             {operandTypesFor(dtype).sum, shape});
  };
  if (dtype == DType::BF16) return multiply(narrowed(selection.left(), dtype), narrowed(selection.right(), dtype));
  const Shorts left = inShorts(selection.left(), 1);
  const Shorts right = inShorts(selection.right(), 0);
  return cast(multiply(left.codes, right.codes), DType::F32) * right.scales * left.scales;
}

Value selectRoundedConv(const Selection& selection, Value weights, DType dtype, int64_t panelWidth) {
  auto multiply = [&](Value image, Value filters) {
    const Value panels = selection.convPanelsOf(inWholePairs(filters), panelWidth, 2);
    return selection.addConvOfPanels(inWholePairs(image), panels, selection.op().as<op::Conv>()->window,
                                     weights.size(0));
  };
  const Value image = channelsLast(selection.left());
  weights = channelsLast(weights);
  if (dtype == DType::BF16) return channelsFirst(multiply(cast(image, dtype), narrowed(weights, dtype)));
  const Shorts left = inShorts(image, image.rank() - 1);
  const Shorts right = inShorts(weights, weights.rank() - 1);
  const Value sums = cast(multiply(left.codes, right.codes), DType::F32);
  return channelsFirst(sums * reshape(right.scales, {weights.size(0)}) * left.scales);
}

}  // namespace vmx::compiler
