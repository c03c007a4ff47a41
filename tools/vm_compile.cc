#include "tools/command.h"

namespace vmx::tools {
namespace {

struct Flags {
  std::string model;
  std::string output;
  std::vector<std::string> targets;
  std::string precision;
  std::vector<std::string> dims;
  bool ignoreDimNames = false;
  bool noWinograd = false;
  std::vector<std::string> plugins;
  std::vector<std::string> composites;
  std::string dumpIr;
};

Options optionsFrom(const Flags& flags) {
  Options options;
  for (const std::string& list : flags.targets) {
    for (const std::string& target : splitAtCommas(list)) options.addTarget(target);
  }
  usePrecision(options, flags.precision);
  for (const auto& [name, range] : parseDims(flags.dims)) options.setDim(name, range.min, range.max);
  for (const std::string& plugin : flags.plugins) options.addPlugin(plugin);
  for (const std::string& file : flags.composites) options.addComposites(file);
  options.setIgnoreDimNames(flags.ignoreDimNames).setWinograd(!flags.noWinograd).setDumpIr(flags.dumpIr);
  return options;
}

int compileModel(const Flags& flags) {
  std::filesystem::path output = flags.output;
  if (output.empty()) output = std::filesystem::path(flags.model).replace_extension(".vmx");
  std::error_code ignored;
  if (std::filesystem::equivalent(flags.model, output, ignored)) {
    throw UsageError("'{}' would be both the model and the output; name another output with -o", flags.model);
  }

  Options options = optionsFrom(flags);
  const ProgressLine progress(options);
  try {
    compile(flags.model, output, options);
  } catch (const Error& error) {
    if (error.code() == VMX_INVALID_ARGUMENT) throw UsageError("{}", error.what());
    throw;
  }
  return 0;
}

}  // namespace
}  // namespace vmx::tools

int main(int argc, char** argv) {
  vmx::tools::Flags flags;
  vmx::tools::Command command("vm-compile", "Compiles an ONNX model into a .vmx file that runs at any input shape.",
                              "  vm-compile model.onnx -o model.vmx\n"
                              "  vm-compile model.onnx --target native --dim batch=1 --dim seq=1..512\n");
  command.addModel(flags.model, "An ONNX model, binary (.onnx) or text (.onnxtxt)");
  command.add("-o,--output", "FILE", flags.output, "The file to write (default: MODEL, ending in .vmx)");
  command.add("--target", "T[,T...]", flags.targets,
              "portable (the default: every x86-64 level), native,\nx86-64-v2, x86-64-v3, x86-64-v4 or cuda");
  command.addPrecision(flags.precision);
  command.add("--dim", "NAME=N|LO..HI", flags.dims, "Fix or bound a named dimension; may be repeated");
  command.add("--ignore-dim-names", flags.ignoreDimNames, "Do not take equal names on inputs for equal sizes");
  command.add("--no-winograd", flags.noWinograd, "Sum 3x3 convolutions directly: slower, with less rounding error");
  command.add("--plugin", "LIBRARY", flags.plugins, "A shared library of your own operators; may be repeated");
  command.add("--composite", "FILE", flags.composites,
              "ONNX text functions, each a pattern to merge into a\ncomposite of that name; may be repeated");
  command.add("--dump-ir", "DIR", flags.dumpIr, "Write the graph after each pass, the kernel specs and\nthe LLVM IR");
  return command.main(argc, argv, [&] { return compileModel(flags); });
}
