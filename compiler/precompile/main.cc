// Runs while VMX is built, and writes the source that defines precompiledMicrokernels. Microkernels are two thirds of
// the code of a typical model, and the same for all models.
//
// It emits sample kernels and keeps the functions that they share. A model that needs another one compiles it itself,
// so the samples decide only how long a compile takes.

#include <fmt/os.h>

#include "compiler/codegen/compile_jobs.h"
#include "compiler/cpu/link/machine_code.h"
#include "compiler/cpu/schedules.h"

namespace vmx::compiler {
namespace {

class Samples {
 public:
  explicit Samples(const Processor& processor)
      : context_{{scope_, pool_, std::numeric_limits<size_t>::max()}, *processor.isa} {
    const int64_t width = processor.isa->baselineFor({}).tile.columns;
    for (const DType weights : {DType::F32, DType::F16, DType::BF16}) addMatMul(DType::F32, {weights});
    addMatMul(processor.isa->leftBytes, {DType::U8, 8});
    if (processor.isa->serves(kShorts)) addMatMul(DType::I16, {DType::I16});
    if (processor.multipliesBrainFloats) addMatMul(DType::BF16, {DType::BF16});
    MatMulSpec transposed = matmulOf(DType::F32);
    transposed.right = pool_.load(2, DType::F32, scope_.index(1, size_) * size_ + scope_.index(2, size_));
    add(transposed);

    constexpr int64_t kRun = 64;
    constexpr int64_t kLongRun = 256;
    for (const int rank : {1, 3}) addConv({3, kRun, width, width, 1, DType::F32, rank});
    for (int64_t panel = kWidestVector; panel <= width; panel += kWidestVector) {
      const int64_t stride = panel <= width / 2 ? 1 : 2;
      for (int64_t last = kWidestVector; last <= panel; last += kWidestVector) {
        for (const int64_t channels : {kRun, kLongRun}) addConv({1, channels, panel + last, panel});
        addConv({3, kRun, panel + last, panel, stride});
      }
      addConv({3, 8, panel, panel, stride});
      for (const int64_t taps : {3, 7}) addConv({taps, 3, panel, panel, 2});
      for (const int64_t taps : {1, 3}) {
        addConv({taps, kRun, panel, panel, 1, processor.isa->leftBytes});
        if (processor.multipliesBrainFloats) addConv({taps, kRun, panel, panel, taps == 1 ? 1 : stride, DType::BF16});
      }
    }
  }

  const std::vector<Kernel>& kernels() const { return kernels_; }

 private:
  void add(const KernelSpec& spec) {
    for (const Stage& stage : cpuStagesOf(spec, context_)) {
      constexpr size_t kBuffers = 4;
      kernels_.push_back(
          {fmt::format("sample_{}", kernels_.size()), spec, stage, &scope_, kBuffers, integersOf(spec, stage)});
    }
  }

  Store storeOf(DType operands) { return {0, 0, pool_.result(operandTypesFor(operands).sum)}; }

  MatMulSpec matmulOf(DType left) {
    return {.rows = size_, .columns = size_, .depth = size_, .leftType = left, .leftBuffer = 1, .store = storeOf(left)};
  }

  void addMatMul(DType left, const Panels& panels) {
    MatMulSpec matmul = matmulOf(left);
    matmul.packedBuffer = 2;
    matmul.panels = panels;
    add(matmul);
  }

  struct ConvSizes {
    int64_t taps = 1;
    int64_t channels = 0;
    int64_t features = 0;
    int64_t panelWidth = 0;
    /// Winograd's algorithms take only narrow panels, and only with a stride of 1.
    int64_t stride = 1;
    DType dtype = DType::F32;
    int rank = 2;
  };

  void addConv(const ConvSizes& sizes) {
    auto onEachAxis = [&](Dim size) { return Shape(sizes.rank, size); };
    ConvSpec conv = {.batch = 1,
                     .sizes = onEachAxis(size_),
                     .outputs = onEachAxis(size_),
                     .taps = onEachAxis(sizes.taps),
                     .strides = onEachAxis(sizes.stride),
                     .dilations = onEachAxis(1),
                     .before = onEachAxis(sizes.taps / 2),
                     .groups = 1,
                     .channels = sizes.channels,
                     .features = sizes.features,
                     .imageBuffer = 1,
                     .imageStrides = {sizes.channels, 1},
                     .weightsBuffer = 2,
                     .panelWidth = sizes.panelWidth,
                     .operandType = sizes.dtype,
                     .store = storeOf(sizes.dtype)};
    for (const Dim size : conv.sizes) conv.imageStrides = join(Shape{conv.imageStrides[0] * size}, conv.imageStrides);
    add(conv);
  }

  ShapeScope scope_;
  ExprPool pool_;
  StageContext context_;
  Dim size_ = scope_.newSymbol({});
  std::vector<Kernel> kernels_;
};

void writeSource(const char* path) {
  // One with bfloat16 has the microkernels of the plain processor of its level too.
  CodeSet processors;
  for (const CodeSet& set : processorsNamed({"x86-64-v2", "x86-64-v3", "x86-64-v4+bf16", "aarch64+bf16"}, true)) {
    processors.insert(processors.end(), set.begin(), set.end());
  }
  CompileJobs jobs;
  for (const Processor& processor : processors) {
    auto code = std::make_shared<Code>();
    const Samples samples(processor);
    for (const Kernel& kernel : samples.kernels()) emitKernel(*code, processor, kernel);
    code->exportOnlyInternalFunctions();
    jobs.start([code, &processor] { return compileToObject(*code, processor); });
  }
  const std::vector<std::vector<char>> objects = jobs.finish();

  auto source = fmt::output_file(path);
  source.print("#include \"compiler/precompile/microkernels.h\"\n\n");
  source.print("std::string_view vmx::compiler::precompiledMicrokernels(std::string_view processor) {{\n");
  for (size_t k = 0; k < processors.size(); ++k) {
    source.print("  alignas(8) static const char object{}[] = \"", k);
    for (const char byte : objects[k]) source.print("\\{:o}", static_cast<unsigned char>(byte));
    source.print("\";\n  if (processor == \"{}\") return {{object{}, {}}};\n", processors[k].name, k,
                 objects[k].size());
  }
  source.print("  return {{}};\n}}\n");
}

}  // namespace
}  // namespace vmx::compiler

int main(int count, char** arguments) try {
  if (count != 2) throw std::invalid_argument("its one argument is the source file to write");
  vmx::compiler::writeSource(arguments[1]);
  return 0;
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
