#include "compiler/compile.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "compiler/cpu/target.h"
#include "compiler/cuda/target.h"
#include "compiler/emit/function_emitter.h"
#include "compiler/evaluate.h"
#include "compiler/ir/print.h"
#include "compiler/ir/rewrite.h"
#include "compiler/onnx/import.h"
#include "compiler/passes/passes.h"
#include "compiler/precompile/microkernels.h"
#include "format/file.h"

namespace vmx::compiler {
namespace {

void checkFunctionNames(std::span<const ModelSource> sources) {
  if (sources.empty()) throw UserError(ErrorKind::InvalidArgument, "no model is given");
  std::set<std::string> names;
  for (const ModelSource& source : sources) {
    if (source.function.empty()) throw UserError(ErrorKind::InvalidArgument, "a function's name is empty");
    if (names.insert(source.function).second) continue;
    throw UserError(ErrorKind::InvalidArgument, "two functions are called '{}'", source.function);
  }
}

using Targets = std::vector<std::unique_ptr<Target>>;

bool targetsCuda(const CompileOptions& options) { return std::ranges::any_of(options.targets, namesCuda); }

/// `levels` are the names of the CPU's targets.
Targets targetsFor(const std::vector<std::string>& levels, const CompileOptions& options, bool wantsBrainFloats) {
  Targets targets;
  if (!levels.empty() || !targetsCuda(options)) {
    for (CodeSet& processors : processorsNamed(levels, wantsBrainFloats)) {
      for (Processor& processor : processors) processor.precompiled = precompiledMicrokernels(processor.name);
      targets.push_back(makeCpuTarget(std::move(processors), {.weights = options.weights,
                                                              .winograd = options.winograd,
                                                              .roundsOperands = options.precision == Precision::Bf16,
                                                              .codeSet = static_cast<uint8_t>(targets.size())}));
    }
  }
  if (targetsCuda(options)) targets.push_back(makeCudaTarget(options.targets, options.precision, options.weights));
  return targets;
}

/// The part of a compile that is the same for a file and for this process: from the model to bytecode and specs. Each
/// model is imported and optimised once, and then lowered for each target.
class Compilation {
 public:
  Module module;
  Targets targets;

  Compilation(std::span<const ModelSource> sources, const CompileOptions& options,
              const std::vector<std::string>& levels)
      : targets(targetsFor(levels, options, true)), options_(options), steps_(sources.size() * (1 + targets.size())) {
    if (std::error_code error; !options.dumpIr.empty() && !create_directories(options.dumpIr, error) && error) {
      throw UserError(ErrorKind::Io, "cannot make the folder '{}': {}", options.dumpIr.string(), error.message());
    }
    module.executable.compiler_version = VMX_VERSION;
    checkFunctionNames(sources);
    std::vector<Function> functions;
    for (const ModelSource& source : sources) functions.push_back(import(source, &source == &sources.back()));
    auto rounds = [&](const Function& function) {
      return wantsBrainFloats(*function.graph, options.precision == Precision::Bf16);
    };
    if (std::ranges::none_of(functions, rounds)) targets = targetsFor(levels, options, false);
    for (const std::unique_ptr<Target>& target : targets) {
      for (Function& function : functions) {
        // The last target takes the graph itself, so that the model's weights can go as they are packed.
        graphs_.push_back(target == targets.back() ? std::move(function.graph) : Rewriter::copy(*function.graph));
        lower(*graphs_.back(), function.signature, *target);
      }
    }
    report("generating code", 0.5);
  }

  void report(std::string_view stage, double done) const {
    if (options_.progress) options_.progress(stage, done);
  }

 private:
  struct Function {
    std::unique_ptr<Graph> graph;
    Signature signature;
  };

  /// The steps make the first half of the work.
  void reportStep(std::string_view stage, double doneOfStep) const {
    report(stage, (static_cast<double>(stepsDone_) + doneOfStep) / static_cast<double>(steps_) / 2);
  }

  PassRunner runnerFor(Graph& graph, const std::string& prefix) {
    return {graph, [this, prefix](std::string_view pass, const Graph& result) {
              dump(prefix + std::string(pass), [&] { return toString(result); });
            }};
  }

  Function import(const ModelSource& source, bool isLast) {
    Function function = {std::make_unique<Graph>()};
    function.graph->evaluate = evaluateStatic;
    const PassRunner run = runnerFor(*function.graph, "");
    reportStep("reading the model", 0);
    run("import", [&](Graph& graph) {
      ImportedModel model = importModel(source, options_, graph);
      if (!module.executable.metadata) module.executable.metadata = std::make_unique<fb::MetadataT>(model.metadata);
      function.signature = std::move(model.signature);
    });
    for (const Signature::Input& input : function.signature.inputs) {
      inputNames_.insert(input.name);
      dimNames_.insert(input.dimNames.begin(), input.dimNames.end());
    }
    if (isLast) checkThatAllNamesExist();

    reportStep("optimising", 0.5);
    optimize(run);
    ++stepsDone_;
    return function;
  }

  void lower(Graph& graph, const Signature& signature, const Target& target) {
    const std::string prefix = target.device() == fb::Device::Cuda ? "cuda-"
                               : target.codeSet() != 0             ? fmt::format("set{}-", target.codeSet())
                                                                   : "";
    reportStep("selecting kernels and packing weights", 0);
    target.lower(runnerFor(graph, prefix));

    reportStep("fusing kernels", 0.7);
    for (const Remark& remark : emitFunction(graph, signature, target, module)) {
      if (options_.remark) options_.remark(remark);
      if (!remark.isFallback) continue;
      module.executable.fallbacks.push_back(std::make_unique<fb::FallbackT>(fb::FallbackT{
          {}, remark.function, remark.device, remark.nodes, remark.operation, remark.kernel, remark.reasons}));
    }
    dump(prefix + "kernels", [&] {
      std::string text;
      for (const Kernel& kernel : module.kernels(target)) {
        text += fmt::format("{} {}\n{}", kernel.name, toString(symbolsOf(kernel.spec)), toString(kernel.spec));
      }
      return text;
    });
    ++stepsDone_;
  }

  void checkThatAllNamesExist() {
    for (const auto& [name, shape] : options_.shapes) {
      if (inputNames_.contains(name)) continue;
      throw UserError(ErrorKind::InvalidArgument, "a shape is given for '{}', but the model's inputs are: {}", name,
                      fmt::join(inputNames_, ", "));
    }
    dimNames_.erase("");
    for (const auto& [name, range] : options_.dims) {
      if (range.isOptional || dimNames_.contains(name)) continue;
      throw UserError(ErrorKind::InvalidArgument, "no input has a dimension called '{}'; the model has: {}", name,
                      dimNames_.empty() ? "none" : fmt::format("{}", fmt::join(dimNames_, ", ")));
    }
  }

  void dump(std::string_view stage, const std::function<std::string()>& describe) {
    if (options_.dumpIr.empty()) return;
    const std::string text = describe();
    writeFile(options_.dumpIr / fmt::format("{}-{}.txt", dumps_++, stage), std::array{std::as_bytes(std::span(text))});
  }

  const CompileOptions& options_;
  size_t steps_;
  size_t stepsDone_ = 0;
  std::vector<std::unique_ptr<Graph>> graphs_;
  std::set<std::string> inputNames_;
  std::set<std::string> dimNames_;
  int dumps_ = 0;
};

}  // namespace
}  // namespace vmx::compiler

namespace vmx {

void compileToFile(std::span<const ModelSource> models, const CompileOptions& options,
                   const std::filesystem::path& output) {
  using namespace compiler;
  std::vector<std::string> levels = options.targets;
  std::erase_if(levels, namesCuda);
  Compilation compilation(models, options, levels);
  Module& module = compilation.module;
  std::vector<CodeImage> images;
  for (const std::unique_ptr<Target>& target : compilation.targets) {
    for (CodeImage& image : target->build(module.kernels(*target), options.dumpIr)) {
      fb::ImageT& entry = *module.executable.images.emplace_back(std::make_unique<fb::ImageT>());
      entry.target = image.target;
      entry.entries = image.entries;
      entry.code_set = target->codeSet();
      images.push_back(std::move(image));
    }
  }

  compilation.report("writing", 0.85);
  std::vector<Bytes> imageBytes;
  for (const CodeImage& image : images) imageBytes.emplace_back(image.bytes);
  writeExecutable(output, std::move(module.executable), imageBytes, module.weights());
}

ResidentProgram compileInProcess(const ModelSource& model, const CompileOptions& options) {
  using namespace compiler;
  Compilation compilation({&model, 1}, options, std::vector<std::string>(targetsCuda(options) ? 0 : 1, "native"));
  compilation.module.detachWeights();
  return compilation.module.load(*compilation.targets[0], options.dumpIr);
}

}  // namespace vmx
