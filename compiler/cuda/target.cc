#include "compiler/cuda/target.h"

#include "compiler/cuda/assembler.h"
#include "compiler/cuda/attention.h"
#include "compiler/cuda/matmul.h"
#include "compiler/cuda/nests.h"
#include "compiler/cuda/ptx.h"
#include "compiler/cuda/select_kernel.h"
#include "compiler/target/block_weights.h"
#include "compiler/target/narrow_weights.h"
#include "format/cuda_abi.h"

namespace vmx::compiler {
namespace {

class CudaTarget : public Target {
 public:
  CudaTarget(const std::vector<std::string>& targets, Precision precision, WeightFormat weights)
      : assembler_(targets), precision_(precision), weights_(weights) {}

  fb::Device device() const override { return fb::Device::Cuda; }
  bool hasOwnMemory() const override { return true; }

  void lower(const PassRunner& run) const override {
    if (weights_ == WeightFormat::Int8 || weights_ == WeightFormat::Int4) {
      run("round-tied-tables", [&](Graph& graph) { roundTiedTables(graph, weights_, cuda::kDecodedPanelWidth); });
    }
    run("select-kernels", [&](Graph& graph) { selectKernels(graph); });
    layOutAndFold(run);
    if (weights_ != WeightFormat::Exact) {
      run("share-tables", shareTables);
      run("narrow-weights", [&](Graph& graph) { narrowWeights(graph, weights_); });
    }
    run("decode-weights", expandRunTimeDecoding);
  }

  void selectKernels(Graph& graph) const override {
    compiler::selectKernels(graph,
                            [&](Selection& selection) { return cuda::selectKernel(selection, precision_, weights_); });
  }

  std::vector<Stage> plan(const KernelSpec& spec, const PlanContext& context) const override {
    return cuda::stagesOf(spec, {context, precision_});
  }

  KernelChoice describe(const KernelSpec& spec, const PlanContext& plan) const override {
    const cuda::StageContext context = {plan, precision_};
    if (const auto* nest = std::get_if<NestSpec>(&spec)) {
      if (cuda::isWindow(*nest)) return {"window"};
      return {
          "nest", {"its groups have too few features for a tile, and its window is too large for one thread"}, true};
    }
    if (const auto* matmul = std::get_if<MatMulSpec>(&spec)) {
      const std::string operands = cuda::nameOfOperands(cuda::matMulOf(*matmul, context));
      const Panels& panels = matmul->panels;
      return {panels.block != 0 ? fmt::format("matmul of {}-bit blocks by {}", panels.bits, operands)
                                : "matmul " + operands};
    }
    if (const auto* conv = std::get_if<ConvSpec>(&spec))
      return {"conv " + cuda::nameOfOperands(cuda::matMulOf(*conv, context))};
    KernelChoice choice = {std::string(familyOf(spec))};
    if (const auto* attention = std::get_if<AttentionSpec>(&spec)) {
      if (std::string obstacle = cuda::obstacleToFlash(*attention, precision_); !obstacle.empty())
        choice.reasons.push_back("flash attention needs " + obstacle);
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
    const std::vector<std::string> modules = cuda::buildPtx(kernels, dumpFolder);
    for (const std::string& text : modules) {
      const auto bytes = std::as_bytes(std::span(text));
      images.push_back({std::string(kCudaTarget), {bytes.begin(), bytes.end()}});
    }
    std::ranges::move(assembler_.assemble(modules), std::back_inserter(images));
    return images;
  }

  std::shared_ptr<const void> load(const std::vector<Kernel>& kernels, const std::filesystem::path& dumpFolder,
                                   ResidentProgram& program) const override {
    program.ptx = cuda::buildPtx(kernels, dumpFolder);
    return nullptr;
  }

 private:
  cuda::Assembler assembler_;
  Precision precision_;
  WeightFormat weights_;
};

}  // namespace

bool namesCuda(const std::string& target) { return target == "ptx" || isForCuda(target); }

std::unique_ptr<Target> makeCudaTarget(const std::vector<std::string>& targets, Precision precision,
                                       WeightFormat weights) {
  return std::make_unique<CudaTarget>(targets, precision, weights);
}

}  // namespace vmx::compiler
