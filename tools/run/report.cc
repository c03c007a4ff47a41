#include "tools/run/report.h"

#include <algorithm>
#include <utility>

#include "tools/command.h"
#include "tools/json.h"

namespace vmx::tools {
namespace {

std::string describeSeconds(double seconds) {
  if (seconds < 1e-3) return fmt::format("{:.2f} us", seconds * 1e6);
  return seconds < 1 ? fmt::format("{:.3f} ms", seconds * 1e3) : fmt::format("{:.3f} s", seconds);
}

std::string preview(const Array& array) {
  constexpr size_t kShown = 16;
  if (array.bytes.empty()) return "";
  std::string text = " =";
  for (size_t i = 0; i < std::min(array.count(), kShown); ++i) {
    text += fmt::format(" {:.{}g}", array.get(i), isFloat(array.dtype) ? 6 : 20);
  }
  return array.count() > kShown ? text + " ..." : text;
}

void printSweep(const Report& report) {
  printLine("{} code, {} thread{}, load {}", report.target, report.threads, report.threads == 1 ? "" : "s",
            describeSeconds(report.loadSeconds));
  printLine();
  std::string line;
  const auto printCells = [&](const std::vector<std::string>& cells) {
    for (const std::string& cell : cells) line += fmt::format(" {:>11}", cell);
    printLine("{}", std::exchange(line, {}));
  };
  for (const auto& [name, size] : report.sweep.front().sizes) line += fmt::format("{:>8} ", printable(name));
  printCells({"first seen", "fastest", "median", "p90", "p99", "runs", "memory"});
  for (const SweepRow& row : report.sweep) {
    for (const auto& [name, size] : row.sizes) {
      line += fmt::format("{:>{}} ", size, std::max<size_t>(printable(name).size(), 8));
    }
    if (!row.refusal.empty()) {
      printCells({"refused:", row.refusal});
      continue;
    }
    printCells({describeSeconds(row.firstSeconds), describeSeconds(row.warm.min), describeSeconds(row.warm.median),
                describeSeconds(row.warm.p90), describeSeconds(row.warm.p99), std::to_string(row.warm.runs),
                describeBytes(row.memoryBytes)});
  }
}

Json describeArrays(const std::vector<Array>& arrays, const vmx_tensor_info* const* signature) {
  Json list = Json::array();
  for (size_t i = 0; i < arrays.size(); ++i) {
    list.push_back({{"name", signature[i]->name}, {"dtype", nameOf(arrays[i].dtype)}, {"shape", arrays[i].shape}});
  }
  return list;
}

Json describeTiming(const Timing& timing) {
  return {{"runs", timing.runs},
          {"min_seconds", timing.min},
          {"median_seconds", timing.median},
          {"p90_seconds", timing.p90},
          {"p99_seconds", timing.p99}};
}

Json describeSweepRow(const SweepRow& row) {
  if (!row.refusal.empty()) return {{"dims", row.sizes}, {"refused", row.refusal}};
  return {{"dims", row.sizes},
          {"first_run_seconds", row.firstSeconds},
          {"memory_bytes", row.memoryBytes},
          {"bench", describeTiming(row.warm)}};
}

}  // namespace

void printAsText(const Report& report) {
  if (!report.sweep.empty()) return printSweep(report);
  for (size_t i = 0; i < report.outputs.size(); ++i) {
    printLine("{}: {}{}", report.function.outputs[i]->name, report.outputs[i].describe(), preview(report.outputs[i]));
  }
  if (report.arenaBytes) printLine("arena: {} bytes ({})", *report.arenaBytes, describeBytes(*report.arenaBytes));
  if (report.scaling) printScaling(*report.scaling);
  for (const Comparison& comparison : report.comparisons) {
    if (comparison.matches) printLine("output '{}' {}", comparison.output, comparison.verdict);
  }
  if (const std::optional<Timing>& timing = report.timing) {
    printLine();
    printLine("{} code, {} thread{}, {} of working memory", report.target, report.threads,
              report.threads == 1 ? "" : "s", describeBytes(report.memoryBytes));
    printLine("load {}, first run {}", describeSeconds(report.loadSeconds), describeSeconds(report.firstRunSeconds));
    printLine("{} runs: fastest {}, median {}, p90 {}, p99 {}", timing->runs, describeSeconds(timing->min),
              describeSeconds(timing->median), describeSeconds(timing->p90), describeSeconds(timing->p99));
  }
  if (report.profile) printProfile(*report.profile);
}

void printAsJson(const Report& report) {
  Json json = {{"target", report.target}, {"threads", report.threads}, {"load_seconds", report.loadSeconds}};
  for (const SweepRow& row : report.sweep) json["sweep"].push_back(describeSweepRow(row));
  if (!report.sweep.empty()) return printJson(json);

  json["inputs"] = describeArrays(report.inputs, report.function.inputs);
  json["outputs"] = describeArrays(report.outputs, report.function.outputs);
  for (size_t i = 0; i < report.inputs.size(); ++i) {
    json["inputs"][i]["generated"] = std::ranges::count(report.generated, i) != 0;
  }
  if (report.arenaBytes) {
    json["arena_bytes"] = *report.arenaBytes;
  } else {
    json["first_run_seconds"] = report.firstRunSeconds;
    json["memory_bytes"] = report.memoryBytes;
  }
  for (const Comparison& comparison : report.comparisons) {
    json["expect"].push_back({{"name", comparison.output},
                              {"matches", comparison.matches},
                              {"largest_error", comparison.largestError},
                              {"verdict", comparison.verdict}});
  }
  if (report.scaling) json["scaling"] = describeScaling(*report.scaling);
  if (report.timing) json["bench"] = describeTiming(*report.timing);
  if (report.profile) describeProfile(*report.profile, json);
  printJson(json);
}

}  // namespace vmx::tools
