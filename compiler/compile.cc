#include "compiler/compile.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <deque>
#include <set>

#include "compiler/cpu/backend.h"
#include "compiler/cuda/backend.h"
#include "compiler/emit/function_emitter.h"
#include "compiler/ir/print.h"
#include "compiler/ir/verify.h"
#include "compiler/onnx/import.h"
#include "compiler/passes/passes.h"
#include "format/cuda_abi.h"
#include "format/file.h"

namespace vmx {
namespace {

using namespace compiler;

void checkFunctionNames(std::span<const ModelSource> sources) {
  if (sources.empty()) throw UserError(ErrorKind::InvalidArgument, "no model is given");
  std::set<std::string> names;
  for (const ModelSource& source : sources) {
    if (source.function.empty()) throw UserError(ErrorKind::InvalidArgument, "a function's name is empty");
    if (names.insert(source.function).second) continue;
    throw UserError(ErrorKind::InvalidArgument, "two functions are called '{}'", source.function);
  }
}

/// The part of a compile that is the same for a file and for this process: from the model to bytecode and specs.
class Compilation {
 public:
  Module module;

  Compilation(std::span<const ModelSource> sources, const CompileOptions& options, const std::vector<Backend>& backends)
      : options_(options) {
    if (std::error_code error; !options.dumpIr.empty() && !create_directories(options.dumpIr, error) && error) {
      throw UserError(ErrorKind::Io, "cannot make the folder '{}': {}", options.dumpIr.string(), error.message());
    }
    module.executable.compiler_version = VMX_VERSION;
    checkFunctionNames(sources);
    const auto functions = static_cast<double>(sources.size() * backends.size());
    double added = 0;
    for (const Backend backend : backends) {
      for (const ModelSource& source : sources) {
        addFunction(source, backend, &source == &sources.back(),
                    [&](std::string_view stage, double done) { report(stage, (added + done) / functions / 2); });
        ++added;
      }
    }
    report("generating code", 0.5);
  }

  void report(std::string_view stage, double done) const {
    if (options_.progress) options_.progress(stage, done);
  }

 private:
  void addFunction(const ModelSource& source, Backend backend, bool isLast,
                   const std::function<void(std::string_view, double)>& progress) {
    Graph& graph = graphs_.emplace_back();
    graph.backend = backend;
    graph.precision = options_.precision;
    graph.weights = options_.weights;
    graph.winograd = options_.winograd;
    const std::string prefix = backend == Backend::Cuda ? "cuda-" : "";
    auto dumpGraph = [&](std::string_view stage) {
      dump(prefix + std::string(stage), [&] { return toString(graph); });
    };

    progress("reading the model", 0);
    const ImportedModel model = importModel(source, options_, graph);
    for (const Signature::Input& input : model.signature.inputs) {
      dimNames_.insert(input.dimNames.begin(), input.dimNames.end());
    }
    if (isLast) checkThatAllDimsExist();
    dumpGraph("import");
    verify(graph, "import");

    progress("optimising and packing weights", 0.2);
    optimize(graph, dumpGraph);

    progress("fusing kernels", 0.8);
    if (!module.executable.metadata) module.executable.metadata = std::make_unique<fb::MetadataT>(model.metadata);
    emitFunction(graph, model.signature, module);
    dump(prefix + "kernels", [&] {
      std::string text;
      for (const Kernel& kernel : module.kernels(backend)) {
        text += fmt::format("{} {}\n{}", kernel.name, toString(kernel.integers), toString(kernel.spec));
      }
      return text;
    });
  }

  void checkThatAllDimsExist() {
    dimNames_.erase("");
    for (const auto& [name, range] : options_.dims) {
      if (dimNames_.contains(name)) continue;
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
  std::deque<Graph> graphs_;
  std::set<std::string> dimNames_;
  int dumps_ = 0;
};

bool targetsCuda(const CompileOptions& options) { return std::ranges::count(options.targets, kCudaTarget) != 0; }

}  // namespace

void compileToFile(std::span<const ModelSource> models, const CompileOptions& options,
                   const std::filesystem::path& output) {
  std::vector<std::string> levels = options.targets;
  std::erase(levels, kCudaTarget);
  std::vector<Backend> backends;
  std::vector<CpuTarget> targets;
  if (!levels.empty() || !targetsCuda(options)) {
    backends.push_back(Backend::Cpu);
    targets = resolveTargets(levels);
  }
  if (targetsCuda(options)) backends.push_back(Backend::Cuda);

  Compilation compilation(models, options, backends);
  Module& module = compilation.module;
  const std::vector<Kernel> cpuKernels = module.kernels(Backend::Cpu);
  const std::vector<LinkedImage> images = buildImages(cpuKernels, targets, options.dumpIr);
  const std::vector<std::string> ptx = cuda::buildPtx(module.kernels(Backend::Cuda), options.dumpIr);

  compilation.report("writing", 0.85);
  std::vector<Bytes> imageBytes;
  for (size_t i = 0; i < images.size(); ++i) {
    fb::ImageT& entry = *module.executable.images.emplace_back(std::make_unique<fb::ImageT>());
    entry.target = targets[i].name;
    entry.entries = images[i].entries;
    imageBytes.emplace_back(images[i].bytes);
  }
  for (const std::string& text : ptx) {
    module.executable.images.emplace_back(std::make_unique<fb::ImageT>())->target = kCudaTarget;
    imageBytes.push_back(std::as_bytes(std::span(text)));
  }
  writeExecutable(output, std::move(module.executable), imageBytes, module.weights());
}

ResidentProgram compileInProcess(const ModelSource& model, const CompileOptions& options) {
  Compilation compilation({&model, 1}, options, {targetsCuda(options) ? Backend::Cuda : Backend::Cpu});
  compilation.module.detachWeights();
  return compilation.module.load(options.dumpIr);
}

}  // namespace vmx
