#include "compiler/compile.h"

#include "compiler/cpu/backend.h"
#include "compiler/emit/function_emitter.h"
#include "compiler/ir/print.h"
#include "compiler/ir/verify.h"
#include "compiler/onnx/import.h"
#include "compiler/passes/passes.h"
#include "format/file.h"

namespace vmx {
namespace {

using namespace compiler;

/// The part of a compile that is the same for a file and for this process: from the model to bytecode and specs.
class Compilation {
 public:
  Graph graph;
  Module module;

  Compilation(const ModelSource& source, const CompileOptions& options) : options_(options) {
    report("reading the model", 0);
    if (std::error_code error; !options.dumpIr.empty() && !create_directories(options.dumpIr, error) && error) {
      throw UserError(ErrorKind::Io, "cannot make the folder '{}': {}", options.dumpIr.string(), error.message());
    }
    const ImportedModel model = importModel(source, options, graph);
    dumpGraph("import");
    verify(graph, "import");

    report("optimising and packing weights", 0.1);
    optimize(graph, [&](std::string_view pass) { dumpGraph(pass); });

    report("fusing kernels", 0.4);
    module.executable.compiler_version = VMX_VERSION;
    module.executable.metadata = std::make_unique<fb::MetadataT>(model.metadata);
    emitFunction(graph, model.signature, module);
    dump("kernels", [&] {
      std::string text;
      for (const Kernel& kernel : module.kernels()) text += toString(kernel);
      return text;
    });
    report("generating code", 0.5);
  }

  void report(std::string_view stage, double done) const {
    if (options_.progress) options_.progress(stage, done);
  }

 private:
  void dumpGraph(std::string_view stage) {
    dump(stage, [&] { return toString(graph); });
  }

  void dump(std::string_view stage, const std::function<std::string()>& describe) {
    if (options_.dumpIr.empty()) return;
    const std::string text = describe();
    writeFile(options_.dumpIr / fmt::format("{}-{}.txt", dumps_++, stage), std::array{std::as_bytes(std::span(text))});
  }

  const CompileOptions& options_;
  int dumps_ = 0;
};

}  // namespace

void compileToFile(const ModelSource& model, const CompileOptions& options, const std::filesystem::path& output) {
  const std::vector<CpuTarget> targets = resolveTargets(options.targets);
  Compilation compilation(model, options);
  Module& module = compilation.module;
  const std::vector<LinkedImage> images =
      buildImages(module.kernels(), compilation.graph.scope(), targets, options.dumpIr);

  compilation.report("writing", 0.85);
  std::vector<Bytes> imageBytes;
  for (size_t i = 0; i < images.size(); ++i) {
    fb::ImageT& entry = *module.executable.images.emplace_back(std::make_unique<fb::ImageT>());
    entry.target = targets[i].name;
    entry.entries = images[i].entries;
    imageBytes.emplace_back(images[i].bytes);
  }
  writeExecutable(output, std::move(module.executable), imageBytes, module.weights());
}

ResidentProgram compileInProcess(const ModelSource& model, const CompileOptions& options) {
  Compilation compilation(model, options);
  return compilation.module.load(compilation.graph.scope(), options.dumpIr);
}

}  // namespace vmx
