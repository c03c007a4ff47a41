#include "tools/command.h"

namespace vmx::tools {
namespace {

struct Flags {
  std::vector<std::string> models;
  std::string output;
  std::vector<std::string> targets;
  std::string precision;
  std::string weights = "exact";
  std::vector<std::string> dims;
  std::vector<std::string> shapes;
  bool ignoreDimNames = false;
  bool exactReshape = false;
  bool noWinograd = false;
  std::vector<std::string> plugins;
  std::vector<std::string> composites;
  std::string dumpIr;
  bool explain = false;
};

Options optionsFrom(const Flags& flags) {
  Options options;
  for (const std::string& list : flags.targets) {
    for (const std::string& target : splitAtCommas(list)) options.addTarget(target);
  }
  usePrecision(options, flags.precision);
  useShapes(options, flags.shapes);
  options.setWeights(flags.weights).setExactReshape(flags.exactReshape);
  for (const auto& [name, range] : parseDims(flags.dims)) options.setDim(name, range.min, range.max);
  for (const std::string& plugin : flags.plugins) options.addPlugin(plugin);
  for (const std::string& file : flags.composites) options.addComposites(file);
  options.setIgnoreDimNames(flags.ignoreDimNames).setWinograd(!flags.noWinograd).setDumpIr(flags.dumpIr);
  return options;
}

using Models = std::vector<std::pair<std::string, std::filesystem::path>>;

Models modelsIn(const std::vector<std::string>& words) {
  Models models;
  for (const std::string& word : words) {
    const size_t sign = word.find('=');
    std::error_code ignored;
    if (sign != std::string::npos && sign < word.find('/') && !std::filesystem::exists(word, ignored)) {
      models.emplace_back(word.substr(0, sign), word.substr(sign + 1));
    } else if (words.size() == 1) {
      models.emplace_back("main", word);
    } else {
      throw UsageError("each of several models needs a name, as in NAME={}", word);
    }
  }
  return models;
}

void printRemarks(const std::vector<Remark>& remarks) {
  if (remarks.empty()) printLine("no heavy operations");
  for (const Remark& remark : remarks) fmt::print("{}\n", remark.text());
}

int compileModel(const Flags& flags) {
  const Models models = modelsIn(flags.models);
  std::filesystem::path output = flags.output;
  if (output.empty() && models.size() > 1) throw UsageError("several models need an output; name it with -o");
  if (output.empty()) output = std::filesystem::path(models[0].second).replace_extension(".vmx");
  for (const auto& [name, path] : models) {
    if (std::error_code ignored; !equivalent(path, output, ignored)) continue;
    throw UsageError("'{}' would be both the model and the output; name another output with -o", path.string());
  }

  std::vector<Remark> remarks;
  try {
    Options options = optionsFrom(flags);
    if (flags.explain) options.collectRemarks(remarks);
    const ProgressLine progress(options);
    compileFunctions(models, output, options);
  } catch (const Error& error) {
    if (error.code() == VMX_INVALID_ARGUMENT) throw UsageError("{}", error.what());
    throw;
  }
  if (flags.explain) printRemarks(remarks);
  return 0;
}

}  // namespace
}  // namespace vmx::tools

int main(int argc, char** argv) {
  vmx::tools::Flags flags;
  vmx::tools::Command command("vm-compile", "Compiles an ONNX model into a .vmx file that runs at any input shape.",
                              "  vm-compile model.onnx -o model.vmx\n"
                              "  vm-compile model.onnx --target native --dim batch=1 --dim seq=1..512\n"
                              "  vm-compile encoder=a.onnx decoder=b.onnx -o both.vmx\n");
  command.addModels(flags.models,
                    "An ONNX model, binary (.onnx) or text (.onnxtxt), or\nNAME=MODEL for each of several functions");
  command.add("-o,--output", "FILE", flags.output, "The file to write (default: MODEL, ending in .vmx)");
  command.add("--target", "T[,T...]", flags.targets,
              "portable (the default: every CPU of this architecture),\nnative, x86-64, x86-64-v2, x86-64-v3, "
              "x86-64-v4,\naarch64, cuda, ptx, or a card such as sm_90");
  command.addPrecision(flags.precision);
  command.add("--weights", "FORMAT", flags.weights,
              "Round the weights of products to f16, int8 or int4\n(default: exact)");
  command.add("--dim", "NAME=N|LO..HI", flags.dims, "Fix or bound a named dimension; may be repeated");
  command.addShapes(flags.shapes);
  command.add(
      "--exact-reshape", flags.exactReshape,
      "Let a size that is computed for Reshape be 0 or -1, with\ntheir special meanings; may give slower kernels");
  command.add("--ignore-dim-names", flags.ignoreDimNames, "Do not take equal names on inputs for equal sizes");
  command.add("--no-winograd", flags.noWinograd, "Sum 3x3 convolutions directly: slower, with less rounding error");
  command.add("--plugin", "LIBRARY", flags.plugins, "A shared library of your own operators; may be repeated");
  command.add("--composite", "FILE", flags.composites,
              "ONNX text functions, each a pattern to merge into a\ncomposite of that name; may be repeated");
  command.add("--explain", flags.explain,
              "List each heavy operation with its nodes, its kernel and\nwhy a faster one did not apply");
  command.add("--dump-ir", "DIR", flags.dumpIr, "Write the graph after each pass, the kernel specs and\nthe LLVM IR");
  return command.main(argc, argv, [&] { return compileModel(flags); });
}
