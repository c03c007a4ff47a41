#include "tools/run/profile.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>

#include "format/disassembler.h"
#include "format/file.h"
#include "tools/command.h"
#include "tools/run/timing.h"

namespace vmx::tools {
namespace {

double billionsPerSecond(double count, double seconds) { return count / std::max(seconds * 1e9, 1.0); }

/// The sites of each kernel as one row with the nodes of them all, the most costly first.
Profile sumByKernel(const Profile& sites) {
  std::map<std::string, ProfileRow> sums;
  for (const ProfileRow& site : sites) {
    ProfileRow& sum = sums.try_emplace(site.kernel, ProfileRow{site.kernel, {}, site.composites}).first->second;
    sum.nodes.insert(sum.nodes.end(), site.nodes.begin(), site.nodes.end());
    sum.calls += site.calls;
    sum.seconds += site.seconds;
    sum.flops += site.flops;
    sum.bytes += site.bytes;
  }
  Profile rows;
  for (auto& [kernel, sum] : sums) rows.push_back(std::move(sum));
  std::ranges::sort(rows, std::greater(), &ProfileRow::seconds);
  return rows;
}

void printTable(const char* subject, const Profile& rows) {
  double total = 0;
  for (const ProfileRow& row : rows) total += row.seconds;
  printLine();
  printLine("{:>11} {:>6} {:>6} {:>8} {:>7}  {}", "us per run", "share", "calls", "GFLOP/s", "GB/s", subject);
  for (const ProfileRow& row : rows) {
    const std::string origin = describeSite(row.composites, row.nodes);
    printLine("{:11.2f} {:5.1f}% {:6g} {:8.1f} {:7.1f}  {}{}{}", row.seconds * 1e6,
              total > 0 ? 100 * row.seconds / total : 0, row.calls, billionsPerSecond(row.flops, row.seconds),
              billionsPerSecond(row.bytes, row.seconds), row.kernel, origin.empty() ? "" : "  ", origin);
  }
  printLine("{:11.2f}  in all", total * 1e6);
}

Json describeRows(const Profile& rows) {
  Json list = Json::array();
  for (const ProfileRow& row : rows) {
    list.push_back({{"kernel", row.kernel},
                    {"nodes", row.nodes},
                    {"composites", row.composites},
                    {"calls", row.calls},
                    {"seconds", row.seconds},
                    {"gflops", billionsPerSecond(row.flops, row.seconds)},
                    {"gbps", billionsPerSecond(row.bytes, row.seconds)}});
  }
  return list;
}

}  // namespace

Profile profileRuns(Context& context, const std::function<size_t()>& repeat) {
  context.setProfiling(true);
  const auto runs = static_cast<double>(repeat());
  Profile rows;
  for (const vmx_profile_entry* entry : context.profile()) {
    rows.push_back({.kernel = entry->kernel,
                    .nodes = {entry->nodes, entry->nodes + entry->node_count},
                    .composites = {entry->composites, entry->composites + entry->composite_count},
                    .calls = static_cast<double>(entry->calls) / runs,
                    .seconds = entry->seconds / runs,
                    .flops = entry->flops / runs,
                    .bytes = entry->bytes / runs,
                    .spans = {entry->spans, entry->spans + entry->span_count}});
  }
  context.setProfiling(false);
  return rows;
}

void printProfile(const Profile& profile) {
  printTable("site", profile);
  printTable("kernel", sumByKernel(profile));
}

void describeProfile(const Profile& profile, Json& json) {
  json["profile"] = describeRows(profile);
  json["kernels"] = describeRows(sumByKernel(profile));
}

void writeTrace(const Profile& profile, const std::filesystem::path& path) {
  Json events = Json::array();
  for (const ProfileRow& row : profile) {
    for (const vmx_profile_span& span : row.spans) {
      events.push_back({{"name", row.kernel},
                        {"ph", "X"},
                        {"pid", 1},
                        {"tid", 1},
                        {"ts", span.start * 1e6},
                        {"dur", span.seconds * 1e6},
                        {"args",
                         {{"nodes", row.nodes},
                          {"composites", row.composites},
                          {"GFLOP/s", billionsPerSecond(span.flops, span.seconds)},
                          {"GB/s", billionsPerSecond(span.bytes, span.seconds)}}}});
    }
  }
  const std::string text = textOf({{"traceEvents", std::move(events)}, {"displayTimeUnit", "ns"}});
  writeFile(path, std::array{std::as_bytes(std::span(text))});
}

}  // namespace vmx::tools
