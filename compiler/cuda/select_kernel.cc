// Tries the kernels from the fastest down: exact bytes, quantised blocks, constant weights, and two operands that are
// read where they lie. Weights are rounded here, once, to what the tensor cores take.

#include "compiler/cuda/select_kernel.h"

#include <limits>

#include "compiler/cuda/intrinsics.h"
#include "compiler/ir/arithmetic.h"
#include "compiler/ir/views.h"
#include "compiler/passes/projection.h"
#include "compiler/target/encoded_weights.h"
#include "compiler/target/integer_kernels.h"
#include "compiler/target/packing.h"

namespace vmx::compiler::cuda {
namespace {

class Selector {
 public:
  Selector(Selection& selection, Precision precision, WeightFormat format)
      : selection_(selection), precision_(precision), format_(format), type_(selection.result().type()) {}

  Value matMul() const {
    if (const Value exact = selectIntegerMatMul(selection_, leftBytes(), 1)) return exact;
    const op::MatMul& matmul = *selection_.op().as<op::MatMul>();
    if (const Value packed = isProjection(selection_.op()) && !matmul.isExact ? projection(matmul.declared) : Value())
      return packed;
    auto operand = [&](Value x) {
      if (staysEncoded(selection_, x)) return decodedInEachRun(*encodingOf(x));
      return roundsTo(matmul.declared) ? cast(narrowed(x, matmul.declared), DType::F32) : x;
    };
    return selection_.addSums(op::MatMul{.isExact = matmul.isExact},
                              {operand(selection_.left()), operand(selection_.right())}, type_);
  }

  Value conv() const {
    if (selection_.isThin()) return selection_.asReduction();
    if (const Value exact = selectIntegerConv(selection_, leftBytes(), 1)) return exact;
    const op::Conv& conv = *selection_.op().as<op::Conv>();
    auto convolved = [&](Value image, Value panels) {
      return channelsFirst(selection_.addConvOfPanels(image, rounded(panels), conv.window, selection_.right().size(0)));
    };
    if (const Value panels = encodedPanelsOf(selection_, 1)) return convolved(channelsLast(selection_.left()), panels);
    const DType dtype = selection_.right().op().isStatic ? operandType(conv.declared) : type_.dtype;
    // A pass that pads the channels to whole vectors costs less than tiles that are filled element by element.
    auto operand = [&](Value x) {
      x = channelsLast(narrowed(x, dtype));
      if (conv.groups != 1 || !x.size(-1).isConstant()) return x;
      return paddedTo(x, replaced(x.shape(), x.rank() - 1, roundUp(x.size(-1), kVectorBytes / bytesOf(dtype))));
    };
    return convolved(operand(selection_.left()), selection_.convPanelsOf(operand(selection_.right()), 1));
  }

 private:
  bool roundsTo(DType declared) const { return declared != DType::None && precision_ != Precision::Fp32; }

  /// Tensor cores take bytes of either sign.
  DType leftBytes() const {
    const std::optional<Encoding> left = encodingOf(selection_.left());
    return left && left->codes.dtype() == DType::I8 ? DType::I8 : DType::U8;
  }

  DType operandType(DType declared) const {
    if (type_.dtype != DType::F32) return type_.dtype;
    if (roundsTo(declared)) return declared;
    const DType source = sourceTypeOf(selection_.left());
    if (source != DType::F32 && source == sourceTypeOf(selection_.right())) return source;
    return precision_ == Precision::F16 ? DType::F16 : precision_ == Precision::Bf16 ? DType::BF16 : DType::F32;
  }

  /// As cvt.rna.tf32 would: to the nearest, and halves away from 0.
  Value rounded(Value weights) const {
    if (weights.dtype() != DType::F32 || precision_ == Precision::Fp32) return weights;
    const Value nearest = bitcast((bitcast(weights, DType::U32) + 0x1000) & 0xFFFFE000U, DType::F32);
    return where(isNan(weights), std::numeric_limits<double>::quiet_NaN(), nearest);
  }

  /// None for codes that no kernel takes.
  Value projection(DType declared) const {
    const DType dtype = operandType(declared);
    const Value left = narrowed(selection_.left(), dtype);
    const Value weights = selection_.right();
    if (type_.dtype == DType::F32) {
      std::optional<BlockWeights> blocks = blockWeightsOf(selection_);
      if (!blocks && (format_ == WeightFormat::Int8 || format_ == WeightFormat::Int4))
        blocks = inBlocks(weights, format_);
      if (blocks) return blockMatMul(selection_, left, *blocks, false, kDecodedPanelWidth);
    }
    if (staysEncoded(selection_, weights)) return {};
    const bool isNarrowedLater = format_ == WeightFormat::F16 && dtype == DType::F32;
    const Value panels =
        isNarrowedLater ? panelsOf(weights, kDecodedPanelWidth) : rounded(panelsOf(narrowed(weights, dtype), 1));
    return selection_.addSums(op::PackedMatMul{}, {left, panels}, type_);
  }

  Selection& selection_;
  Precision precision_;
  WeightFormat format_;
  Type type_;
};

}  // namespace

Value selectKernel(Selection& selection, Precision precision, WeightFormat format) {
  const Selector selector(selection, precision, format);
  return selection.op().is<op::Conv>() ? selector.conv() : selector.matMul();
}

}  // namespace vmx::compiler::cuda
