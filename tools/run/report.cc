#include "tools/run/report.h"

#include <algorithm>
#include <map>

#include "format/disassembler.h"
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

/// The sites of each kernel as one row, the most costly first.
std::vector<ProfileRow> sumByKernel(const std::vector<ProfileRow>& sites) {
  std::map<std::string, ProfileRow> sums;
  for (const ProfileRow& site : sites) {
    ProfileRow& sum = sums.try_emplace(site.kernel, ProfileRow{site.kernel, {}, site.composites}).first->second;
    sum.calls += site.calls;
    sum.seconds += site.seconds;
    const double weight = sum.seconds > 0 ? site.seconds / sum.seconds : 0;
    sum.gigaflopsPerSecond += (site.gigaflopsPerSecond - sum.gigaflopsPerSecond) * weight;
    sum.gigabytesPerSecond += (site.gigabytesPerSecond - sum.gigabytesPerSecond) * weight;
  }
  std::vector<ProfileRow> rows;
  for (auto& [kernel, sum] : sums) rows.push_back(std::move(sum));
  std::ranges::sort(rows, std::greater(), &ProfileRow::seconds);
  return rows;
}

void printProfile(const char* subject, const std::vector<ProfileRow>& rows) {
  double total = 0;
  for (const ProfileRow& row : rows) total += row.seconds;
  fmt::print("\n{:>11} {:>6} {:>6} {:>8} {:>7}  {}\n", "us per run", "share", "calls", "GFLOP/s", "GB/s", subject);
  for (const ProfileRow& row : rows) {
    const std::string origin = describeSite(row.composites, row.nodes);
    fmt::print("{:11.2f} {:5.1f}% {:6g} {:8.1f} {:7.1f}  {}{}{}\n", row.seconds * 1e6,
               total > 0 ? 100 * row.seconds / total : 0, row.calls, row.gigaflopsPerSecond, row.gigabytesPerSecond,
               row.kernel, origin.empty() ? "" : "  ", origin);
  }
  fmt::print("{:11.2f}  in all\n", total * 1e6);
}

Json describeArrays(const std::vector<Array>& arrays, const vmx_tensor_info* const* signature) {
  Json list = Json::array();
  for (size_t i = 0; i < arrays.size(); ++i) {
    list.push_back({{"name", signature[i]->name}, {"dtype", nameOf(arrays[i].dtype)}, {"shape", arrays[i].shape}});
  }
  return list;
}

Json describeProfile(const std::vector<ProfileRow>& rows) {
  Json list = Json::array();
  for (const ProfileRow& row : rows) {
    list.push_back({{"kernel", row.kernel},
                    {"nodes", row.nodes},
                    {"composites", row.composites},
                    {"calls", row.calls},
                    {"seconds", row.seconds},
                    {"gflops", row.gigaflopsPerSecond},
                    {"gbps", row.gigabytesPerSecond}});
  }
  return list;
}

}  // namespace

void printAsText(const Report& report) {
  for (size_t i = 0; i < report.outputs.size(); ++i) {
    fmt::print("{}: {}{}\n", report.function.outputs[i]->name, report.outputs[i].describe(),
               preview(report.outputs[i]));
  }
  if (report.arenaBytes) fmt::print("arena: {} bytes ({})\n", *report.arenaBytes, describeBytes(*report.arenaBytes));
  for (const Comparison& comparison : report.comparisons) {
    if (comparison.matches) fmt::print("output '{}' {}\n", comparison.output, comparison.verdict);
  }
  if (const std::optional<Timing>& timing = report.timing) {
    fmt::print("\n{} code, {} thread{}, {} of working memory\n", report.target, report.threads,
               report.threads == 1 ? "" : "s", describeBytes(report.memoryBytes));
    fmt::print("load {}, first run {}\n", describeSeconds(report.loadSeconds), describeSeconds(report.firstRunSeconds));
    fmt::print("{} runs: median {}, fastest {}, 90th percentile {}\n", timing->runs, describeSeconds(timing->median),
               describeSeconds(timing->min), describeSeconds(timing->p90));
  }
  if (report.profile) {
    printProfile("site", *report.profile);
    printProfile("kernel", sumByKernel(*report.profile));
  }
}

void printAsJson(const Report& report) {
  Json json = {{"target", report.target},
               {"threads", report.threads},
               {"load_seconds", report.loadSeconds},
               {"inputs", describeArrays(report.inputs, report.function.inputs)},
               {"outputs", describeArrays(report.outputs, report.function.outputs)}};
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
  if (const std::optional<Timing>& timing = report.timing) {
    json["bench"] = {{"runs", timing->runs},
                     {"min_seconds", timing->min},
                     {"median_seconds", timing->median},
                     {"p90_seconds", timing->p90}};
  }
  if (report.profile) json["profile"] = describeProfile(*report.profile);
  printJson(json);
}

}  // namespace vmx::tools
