// Matmuls and convolutions with constant weights get the operands that tensor cores read best: weights that run along
// the depth, and 16 bits where the model or the precision has no more. Constant folding computes the new weights.

#include "compiler/cuda/target.h"

#include <fmt/ranges.h>

#include "compiler/cuda/ptx.h"
#include "compiler/cuda/schedules.h"
#include "compiler/ir/arithmetic.h"
#include "compiler/ir/views.h"
#include "compiler/passes/projection.h"
#include "compiler/target/selection.h"
#include "format/cuda_abi.h"

namespace vmx::compiler {
namespace {

/// The columns of a block's tile are a multiple of this.
constexpr int64_t kCudaPanelWidth = 64;

class CudaTarget : public Target {
 public:
  explicit CudaTarget(Precision precision) : precision_(precision) {}

  fb::Device device() const override { return fb::Device::Cuda; }
  bool hasOwnMemory() const override { return true; }

  void lower(const PassRunner& run) const override {
    run("select-kernels", [&](Graph& graph) { selectKernels(graph); });
    layOutAndFold(run);
  }

  void selectKernels(Graph& graph) const override {
    compiler::selectKernels(graph, [&](Selection& selection) {
      if (selection.result().dtype() != DType::F32) {
        selection.passOver(fmt::format("CUDA's tiled kernels do not sum in {}", nameOf(selection.result().dtype())));
        return selection.asReduction();
      }
      return selection.op().is<op::Conv>() ? selectConv(selection) : selectMatMul(selection);
    });
  }

  std::vector<Stage> plan(const KernelSpec& spec, const PlanContext& context) const override {
    return cuda::stagesOf(spec, {context, precision_});
  }

  KernelChoice describe(const KernelSpec& spec, const PlanContext&) const override {
    if (std::holds_alternative<NestSpec>(spec)) return {"nest", {}, true};
    KernelChoice choice = {std::string(familyOf(spec))};
    if (std::holds_alternative<AttentionSpec>(spec) && precision_ == Precision::Fp32) {
      choice.reasons.emplace_back("flash attention needs tensor cores, which the precision fp32 rules out");
    }
    return choice;
  }

  void describeKernel(const Stage& stage, size_t number, fb::KernelT& entry) const override {
    const auto& code = std::get<CudaCode>(stage.code);
    entry.threads = code.threads;
    entry.shared_bytes = code.sharedBytes;
    entry.module_ = number / cuda::kKernelsPerModule;
  }

  std::vector<CodeImage> build(const std::vector<Kernel>& kernels,
                               const std::filesystem::path& dumpFolder) const override {
    std::vector<CodeImage> images;
    for (const std::string& text : cuda::buildPtx(kernels, dumpFolder)) {
      const auto bytes = std::as_bytes(std::span(text));
      images.push_back({std::string(kCudaTarget), {bytes.begin(), bytes.end()}});
    }
    return images;
  }

  std::shared_ptr<const void> load(const std::vector<Kernel>& kernels, const std::filesystem::path& dumpFolder,
                                   ResidentProgram& program) const override {
    program.ptx = cuda::buildPtx(kernels, dumpFolder);
    return nullptr;
  }

 private:
  bool roundsTo(DType declared) const { return declared != DType::None && precision_ != Precision::Fp32; }

  DType operandTypeOf(const Selection& selection, DType declared) const {
    if (roundsTo(declared)) return declared;
    const DType source = sourceTypeOf(selection.left());
    if (source != DType::F32 && source == sourceTypeOf(selection.right())) return source;
    return precision_ == Precision::F16 ? DType::F16 : precision_ == Precision::Bf16 ? DType::BF16 : DType::F32;
  }

  Value selectMatMul(const Selection& selection) const {
    const DType declared = selection.op().as<op::MatMul>()->declared;
    const Type& type = selection.result().type();
    if (isProjection(selection.op())) {
      const DType dtype = operandTypeOf(selection, declared);
      const Value weights = swapLastAxes(narrowed(selection.right(), dtype));
      return selection.addSums(op::PackedMatMul{}, {narrowed(selection.left(), dtype), weights}, type);
    }
    auto operand = [&](Value x) { return roundsTo(declared) ? cast(narrowed(x, declared), DType::F32) : x; };
    return selection.addSums(op::MatMul{}, {operand(selection.left()), operand(selection.right())}, type);
  }

  Value selectConv(Selection& selection) const {
    if (selection.isThin()) {
      selection.passOver("its groups have too few features for a tile");
      return selection.asReduction();
    }
    const op::Conv& conv = *selection.op().as<op::Conv>();
    const DType dtype = selection.right().op().isStatic ? operandTypeOf(selection, conv.declared) : DType::F32;
    auto operand = [&](Value x) { return channelsLast(narrowed(x, dtype)); };
    return channelsFirst(
        selection.addPackedConv(operand(selection.left()), operand(selection.right()), conv.window, kCudaPanelWidth));
  }

  Precision precision_;
};

}  // namespace

std::unique_ptr<Target> makeCudaTarget(Precision precision) { return std::make_unique<CudaTarget>(precision); }

}  // namespace vmx::compiler
