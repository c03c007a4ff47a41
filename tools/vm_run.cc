#include <algorithm>

#include "format/error.h"
#include "tools/command.h"
#include "tools/run/feed_back.h"
#include "tools/run/generator.h"
#include "tools/run/inputs.h"
#include "tools/run/npy.h"
#include "tools/run/report.h"
#include "tools/run/watchdog.h"

namespace vmx::tools {
namespace {

struct Flags {
  std::string model;
  std::string function;
  std::vector<std::string> inputs;
  std::vector<std::string> feedBack;
  int steps = 1;
  std::vector<std::string> dims;
  std::vector<std::string> shapes;
  std::string outputDir;
  std::string expect;
  Tolerance tolerance;
  std::string device = "cpu";
  std::string precision;
  int threads = 0;
  double timeout = 0;
  std::string memoryLimit = "0";
  std::string seed;
  std::string trace;
  std::vector<std::string> plugins;
  bool verify = false;
  bool dryRun = false;
  bool bench = false;
  bool profile = false;
  bool json = false;
};

void checkFlags(const Flags& flags) {
  if (flags.dryRun && (flags.bench || flags.profile || !flags.expect.empty() || !flags.outputDir.empty())) {
    throw UsageError("--dry-run computes nothing, so it cannot go with --output-dir, --expect, --bench or --profile");
  }
  if (hasRange(parseDims(flags.dims)) &&
      (!flags.bench || flags.profile || !flags.expect.empty() || !flags.outputDir.empty())) {
    throw UsageError("a range in --dim needs --bench, and cannot go with --output-dir, --expect or --profile");
  }
  if (flags.steps < 1 || (flags.steps > 1 && flags.feedBack.empty())) {
    throw UsageError("--steps must be 1 or more, and needs --feed-back");
  }
  if (!flags.feedBack.empty() && (flags.dryRun || hasRange(parseDims(flags.dims)))) {
    throw UsageError("--feed-back cannot go with --dry-run or a range in --dim");
  }
  if (!(flags.timeout >= 0) || flags.timeout > 1e9) throw UsageError("--timeout must be from 0 to 1e9");
  if (!flags.trace.empty() && !flags.profile) throw UsageError("--trace needs --profile");
  if (!(flags.tolerance.relative >= 0) || !(flags.tolerance.absolute >= 0)) {
    throw UsageError("--rtol and --atol must be 0 or more");
  }
}

const char* functionOf(const Flags& flags) { return flags.function.empty() ? nullptr : flags.function.c_str(); }

/// The variant of a model that suits the given inputs.
struct Loaded {
  Program program;
  std::map<std::string, Array> inputs;
};

Loaded load(const Flags& flags) {
  Options options;
  try {
    options.setDevice(flags.device);
  } catch (const Error&) {
    throw UsageError("--device is '{}', but must be cpu or cuda[:N]", flags.device);
  }
  usePrecision(options, flags.precision);
  options.setVerify(flags.verify);
  for (const std::string& plugin : flags.plugins) options.addPlugin(plugin);
  useShapes(options, flags.shapes);
  if (!flags.function.empty()) options.setFunction(flags.function);
  const ProgressLine progress(options);
  const Session session(flags.model, options);
  const Program first = session.variant({});
  std::map<std::string, Array> inputs =
      readInputs(Context(first, functionOf(flags)).function(), session.signature(), flags.inputs);
  std::vector<std::pair<std::string, View>> views;
  for (const auto& [name, array] : inputs) views.emplace_back(name, array.view());
  return {session.variant(views), std::move(inputs)};
}

Context createContext(const Program& program, const Flags& flags, uint64_t memoryLimit) {
  Context context(program, functionOf(flags));
  try {
    context.setThreads(flags.threads);
  } catch (const Error& error) {
    throw UsageError("--threads: {}", error.what());
  }
  context.setMemoryLimit(memoryLimit);
  return context;
}

void prepareInputs(Context& context, const Flags& flags, Report& report) {
  report.generated = shapeMissingInputs(context, parseDims(flags.dims), report.inputs);
  for (const size_t i : report.generated) {
    printNote("vm-run: generated input '{}': {}", report.function.inputs[i]->name, report.inputs[i].describe());
    if (!flags.dryRun) generateElements(*report.function.inputs[i], i, report.inputs[i]);
  }
}

void dryRun(Context& context, const Flags& flags, Report& report) {
  const Context::Plan plan = context.dryRun(viewsOf(report.inputs));
  for (const Tensor& output : plan.outputs) report.outputs.push_back(Array::copyOf(output.get()));
  report.arenaBytes = plan.arenaBytes;
  if (flags.threads > 0 && flags.device == "cpu") report.scaling = Scaling::of(context);
}

void saveTrace(const Profile& profile, const Flags& flags) {
  const std::filesystem::path usual = flags.outputDir / std::filesystem::path(flags.model).stem() += ".trace.json";
  try {
    const std::string path = flags.trace.empty() ? usual.string() : flags.trace;
    writeTrace(profile, path);
    printNote("vm-run: wrote a trace for Perfetto to '{}'", path);
  } catch (const UserError& error) {
    if (!flags.trace.empty()) throw;
    printNote("vm-run: no trace: {}", error.what());  // the tables are of use in a read-only folder too
  }
}

void keepOutputs(const Context& context, const std::vector<Tensor>& outputs, Report& report) {
  report.memoryBytes = context.memory();
  for (const Tensor& output : outputs) report.outputs.push_back(Array::copyOf(output.get()));
}

void runOnce(Context& context, const Flags& flags, Report& report) {
  const std::vector<View> inputs = viewsOf(report.inputs);
  const Stopwatch stopwatch;
  const std::vector<Tensor> outputs = context.run(inputs);
  report.firstRunSeconds = stopwatch.seconds();
  keepOutputs(context, outputs, report);
  if (flags.bench) report.timing = timeRuns(context, inputs);
  if (flags.profile) report.profile = profileRuns(context, [&] { return timeRuns(context, inputs).runs; });
}

void runSteps(Context& context, const Flags& flags, Report& report) {
  FeedBack loop(context, flags.feedBack, report.inputs, report.generated);
  report.firstRunSeconds = loop.step();
  const auto takeLaterSteps = [&] {
    std::vector<double> seconds(flags.steps - 1);
    std::ranges::generate(seconds, [&] { return loop.step(); });
    report.timing = Timing::of(seconds);
    return seconds.size();
  };
  if (flags.steps > 1 && flags.profile) {
    report.profile = profileRuns(context, takeLaterSteps);
  } else if (flags.steps > 1) {
    takeLaterSteps();
  }
  keepOutputs(context, loop.outputs(), report);
}

void realRun(Context& context, const Flags& flags, Report& report) {
  const std::vector<Array> expected =
      flags.expect.empty() ? std::vector<Array>() : readExpected(report.function, flags.expect);
  flags.feedBack.empty() ? runOnce(context, flags, report) : runSteps(context, flags, report);

  if (!flags.outputDir.empty()) {
    createFolder(flags.outputDir);
    for (size_t i = 0; i < report.outputs.size(); ++i) {
      writeNpy(std::filesystem::path(flags.outputDir) / fmt::format("output_{}.npy", i), report.outputs[i]);
    }
  }
  for (size_t i = 0; i < expected.size(); ++i) {
    if (expected[i].dtype == DType::None) continue;
    report.comparisons.push_back(
        compare(report.function.outputs[i]->name, report.outputs[i], expected[i], flags.tolerance));
  }
  if (report.profile) saveTrace(*report.profile, flags);
}

void runInTime(Context& context, const Flags& flags, Report& report) try {
  std::optional<Watchdog> watchdog;
  if (flags.timeout > 0) watchdog.emplace(context, flags.timeout);
  if (const auto dims = parseDims(flags.dims); hasRange(dims)) {
    report.sweep = sweep(context, dims, std::exchange(report.inputs, {}));
  } else {
    prepareInputs(context, flags, report);
    flags.dryRun ? dryRun(context, flags, report) : realRun(context, flags, report);
  }
} catch (const Error& error) {
  if (error.code() != VMX_CANCELLED) throw;
  throw std::runtime_error(fmt::format("the model was still running after the --timeout of {} s", flags.timeout));
}

int runModel(const Flags& flags) {
  checkFlags(flags);
  const uint64_t memoryLimit = parseMebibytes("--memory-limit", flags.memoryLimit);
  const Stopwatch stopwatch;
  auto [program, inputs] = load(flags);
  Context context = createContext(program, flags, memoryLimit);
  if (!flags.seed.empty()) {
    const std::optional<uint64_t> seed = parseNumber<uint64_t>(flags.seed);
    if (!seed) throw UsageError("--seed is '{}', but must be a whole number from 0 on", flags.seed);
    context.setSeed(*seed);
  }
  Report report{context.function(), program.target(), context.threads(), stopwatch.seconds()};
  for (const vmx_tensor_info* input : std::span(report.function.inputs, report.function.input_count)) {
    report.inputs.push_back(std::move(inputs[input->name]));
  }

  runInTime(context, flags, report);
  flags.json ? printAsJson(report) : printAsText(report);

  std::string mismatches;
  for (const Comparison& comparison : report.comparisons) {
    if (comparison.matches) continue;
    mismatches +=
        fmt::format("{}output '{}' {}", mismatches.empty() ? "" : "\n  ", comparison.output, comparison.verdict);
  }
  if (!mismatches.empty()) throw std::runtime_error(mismatches);
  return 0;
}

}  // namespace
}  // namespace vmx::tools

int main(int argc, char** argv) {
  vmx::tools::Flags flags;
  vmx::tools::Command command(
      "vm-run", "Runs a model. Inputs that are not given are generated.",
      "  vm-run model.vmx --input input_ids=ids.npy --input attention_mask=mask.npy --output-dir out\n"
      "  vm-run model.vmx --input inputs.npz --expect outputs.npz\n"
      "  vm-run model.vmx --dim batch=1 --dim seq=128 --bench --profile\n"
      "  vm-run model.vmx --bench --dim seq=8..512\n"
      "  vm-run decoder.vmx --dim past=128 --dim seq=1 --feed-back 'present.*=past_key_values.*' --steps 100\n");
  command.addModel(flags.model, "A .vmx file, or an ONNX model to compile through the cache");
  command.add("--function", "NAME", flags.function, "The function to run, in a file that has several");
  command.add("--input", "INPUT", flags.inputs,
              "NAME=FILE.npy, NAME=1,2,3, FILE.npz (by its keys) or\nFILE.npy (in order); may be repeated");
  command.add("--dim", "NAME=N", flags.dims,
              "The size of a dimension of generated inputs, or with\n--bench a range LO..HI to sweep; may be repeated");
  command.addShapes(flags.shapes);
  command.add("--feed-back", "OUT=IN", flags.feedBack,
              "Make an output the input of the next step; * matches\nany text; may be repeated");
  command.add("--steps", "N", flags.steps, "Run and time N steps, and keep the last one's outputs");
  command.add("--output-dir", "DIR", flags.outputDir, "Write output_0.npy, output_1.npy, ... into DIR");
  command.add("--expect", "FILE.npz", flags.expect, "Compare the outputs with these arrays");
  command.add("--rtol", "X", flags.tolerance.relative, "The relative tolerance of --expect (default: 1e-4)");
  command.add("--atol", "X", flags.tolerance.absolute, "The absolute tolerance of --expect (default: 1e-5)");
  command.add("--device", "DEVICE", flags.device, "cpu (the default), cuda or cuda:N");
  command.addPrecision(flags.precision);
  command.add("--threads", "N", flags.threads,
              "Threads to run on (default: one for each physical core\nthat the process may use)");
  command.add("--timeout", "SECONDS", flags.timeout, "Fail if still running this long after loading");
  command.add("--memory-limit", "SIZE", flags.memoryLimit,
              "Fail if a run needs more working memory and outputs;\nin MiB, or with a unit as in 8G");
  command.add("--seed", "N", flags.seed, "Start the stream of the random operators from this number");
  command.add("--plugin", "LIBRARY", flags.plugins, "A shared library of your own operators; may be repeated");
  command.add("--verify", flags.verify, "Check the weights against their checksum");
  command.add("--dry-run", flags.dryRun,
              "Give output shapes and arena bytes without running a kernel;\nwith --threads, also a model of the most "
              "that they can gain");
  command.add("--bench", flags.bench, "Time warm runs for about a second");
  command.add("--profile", flags.profile, "Show the time, GFLOP/s and GB/s of each kernel, and\nwrite a trace");
  command.add("--trace", "FILE", flags.trace, "Where --profile writes it (default: NAME.trace.json)");
  command.add("--json", flags.json, "Print JSON");
  return command.main(argc, argv, [&] { return runModel(flags); });
}
