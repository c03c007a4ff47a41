#include "compiler/cpu/target.h"

#include "compiler/cpu/conv/pipelines.h"
#include "compiler/cpu/conv/stages.h"
#include "compiler/cpu/link/images.h"
#include "compiler/cpu/loops/nest_forms.h"
#include "compiler/cpu/matmul/panels.h"
#include "compiler/cpu/passes/passes.h"
#include "compiler/cpu/schedules.h"
#include "compiler/cpu/tuning.h"
#include "compiler/target/block_weights.h"
#include "compiler/target/narrow_weights.h"

namespace vmx::compiler {
namespace {

class CpuTarget : public Target {
 public:
  CpuTarget(std::vector<Processor> processors, const CpuOptions& options)
      : processors_(std::move(processors)), isa_(*processors_.front().isa), options_(options) {
    options_.multipliesBrainFloats = processors_.front().multipliesBrainFloats;
    options_.multipliesShorts = isa_.serves(kShorts);
  }

  fb::Device device() const override { return fb::Device::Cpu; }
  uint8_t codeSet() const override { return options_.codeSet; }
  bool hasOwnMemory() const override { return false; }

  void lower(const PassRunner& run) const override {
    run("slide-caches", slideCaches);
    run("renew-caches", renewCaches);
    if (options_.weights == WeightFormat::Int8 || options_.weights == WeightFormat::Int4) {
      run("round-tied-tables",
          [&](Graph& graph) { roundTiedTables(graph, options_.weights, isa_.baselineFor({}).tile.columns); });
    }
    run("select-kernels", [&](Graph& graph) { selectKernels(graph); });
    layOutAndFold(run);
    run("find-sinks", findSinks);
    if (options_.multipliesBrainFloats) {
      run("keep-bfloat16", keepBrainFloats);
      run("round-lone-matmuls", roundLoneMatMuls);
    }
    run("share-tables", shareTables);
    run("narrow-weights", [&](Graph& graph) { narrowWeights(graph, options_.weights); });
    run("decode-weights", expandRunTimeDecoding);
  }

  void selectKernels(Graph& graph) const override {
    compiler::selectKernels(graph, [&](Selection& selection) { return selectCpuKernel(selection, isa_, options_); });
  }

  bool canExtendPipeline(std::span<const Launch> pipeline, const Launch& next) const override {
    // It has one window, since the threads would each compute the rows that several reach beyond their share.
    const bool endsInWindow = std::holds_alternative<NestSpec>(pipeline.back().spec);
    return (pipeline.size() == 1 || endsInWindow) && canBePiped(pipeline.back(), next);
  }

  /// Beside reading more weights than the caches hold, a few launches cost nothing.
  bool hasCellsFor(size_t weightBytes) const override { return weightBytes <= tuning::kMostCellWeightBytes; }

  std::vector<int> replaceableBuffers(const KernelSpec& spec) const override { return buffersReadInPlace(spec); }

  std::vector<Stage> plan(const KernelSpec& spec, const PlanContext& context) const override {
    return cpuStagesOf(spec, {context, isa_, options_.winograd, options_.runsOnce});
  }

  KernelChoice describe(const KernelSpec& spec, const PlanContext& context) const override {
    if (const auto* matmul = std::get_if<MatMulSpec>(&spec)) return describeMatMul(*matmul);
    if (const auto* conv = std::get_if<ConvSpec>(&spec)) return describeConv(*conv, {context, isa_, options_.winograd});
    const auto* attention = std::get_if<AttentionSpec>(&spec);
    if (attention != nullptr && attention->operandType == DType::BF16) return {"attention bf16"};
    const auto* nest = std::get_if<NestSpec>(&spec);
    if (nest == nullptr) return {std::string(familyOf(spec))};
    if (asWindowNest(*nest)) return {"window"};
    return {"nest",
            {"the window kernel needs float32, a window of a fixed size, and neighbouring results that read near one "
             "another"},
            true};
  }

  std::vector<CodeImage> build(const std::vector<Kernel>& kernels,
                               const std::filesystem::path& dumpFolder) const override {
    std::vector<CodeImage> images;
    for (LinkedImage& image : buildImages(kernels, processors_, dumpFolder)) {
      images.push_back({processors_[images.size()].target, std::move(image.bytes), std::move(image.entries)});
    }
    return images;
  }

  std::shared_ptr<const void> load(const std::vector<Kernel>& kernels, const std::filesystem::path& dumpFolder,
                                   ResidentProgram& program) const override {
    LoadedKernels loaded = buildInProcess(kernels, processors_.back(), dumpFolder);
    program.kernels = std::move(loaded.functions);
    return loaded.owner;
  }

 private:
  KernelChoice describeMatMul(const MatMulSpec& matmul) const {
    const Panels& panels = matmul.panels;
    if (panels.roundsLeft) return {fmt::format("matmul of {}-bit blocks by bytes", panels.bits)};
    if (panels.block != 0) {
      return {
          fmt::format("matmul of {}-bit blocks by f32", panels.bits),
          {"the model does not let its activations be rounded to bytes, as MatMulNBits with accuracy_level 4 does"}};
    }
    return {fmt::format("matmul {}{}", isa_.baselineFor(operandTypesOf(matmul)).name,
                        matmul.cell.stores.empty() ? "" : ", in a recurrent cell")};
  }

  KernelChoice describeConv(const ConvSpec& conv, const StageContext& context) const {
    const std::string direct = fmt::format("conv {}", isa_.baselineFor(operandTypesFor(conv.operandType)).name);
    const std::string obstacle = obstacleToWinograd(conv, context);
    if (obstacle.empty()) return {"winograd or " + direct + ", by the sizes"};
    if (elementCount(conv.taps) == 1 || bitsOf(conv.operandType) == 8) return {direct};  // there is none faster
    return {direct, {"Winograd's algorithm needs " + obstacle}};
  }

  std::vector<Processor> processors_;
  const Isa& isa_;
  CpuOptions options_;
};

}  // namespace

std::unique_ptr<Target> makeCpuTarget(CodeSet processors, const CpuOptions& options) {
  return std::make_unique<CpuTarget>(std::move(processors), options);
}

}  // namespace vmx::compiler
