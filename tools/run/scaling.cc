#include "tools/run/scaling.h"

#include <algorithm>
#include <span>

#include "format/disassembler.h"
#include "tools/command.h"

namespace vmx::tools {
namespace {

constexpr const char* kScalingCaveat =
    "a model, not a measurement: barriers, work that items repeat and memory bandwidth are not counted";

void sortByLoss(std::vector<ScalingRow>& rows) { std::ranges::sort(rows, std::greater(), &ScalingRow::lostSeconds); }

/// A kernel's items and threads are those of its worst site.
std::vector<ScalingRow> lossesByKernel(const std::vector<ScalingRow>& sites) {
  std::vector<ScalingRow> sums;
  for (const ScalingRow& site : sites) {
    const auto sum = std::ranges::find(sums, site.kernel, &ScalingRow::kernel);
    if (sum == sums.end()) {
      sums.push_back(site);
      continue;
    }
    sum->nodes.insert(sum->nodes.end(), site.nodes.begin(), site.nodes.end());
    sum->calls += site.calls;
    sum->parallelSeconds += site.parallelSeconds;
    sum->lostSeconds += site.lostSeconds;
  }
  sortByLoss(sums);
  return sums;
}

void printLosses(const char* subject, const std::vector<ScalingRow>& rows, const Scaling& scaling) {
  constexpr size_t kMostRows = 10;
  constexpr double kLeastLoss = 0.0005;  // shows as 0.1%
  const auto isWorthShowing = [&](const ScalingRow& row) { return scaling.shareOf(row.lostSeconds) >= kLeastLoss; };
  const size_t shown = std::min<size_t>(std::ranges::count_if(rows, isWorthShowing), kMostRows);
  if (shown == 0) return;
  printLine();
  printLine("{:>6} {:>6} {:>6} {:>8} {:>7}  {}", "lost", "share", "calls", "items", "threads", subject);
  for (const ScalingRow& row : std::span(rows).first(shown)) {
    printLine("{:5.1f}% {:5.1f}% {:6} {:8} {:7}  {}{}{}", 100 * scaling.shareOf(row.lostSeconds),
              100 * scaling.shareOf(row.parallelSeconds), row.calls, row.items, row.threads, row.kernel,
              row.nodes.empty() ? "" : "  ", describeSite({}, row.nodes));
  }
}

Json describeLosses(const std::vector<ScalingRow>& rows, const Scaling& scaling) {
  Json list = Json::array();
  for (const ScalingRow& row : rows) {
    list.push_back({{"kernel", row.kernel},
                    {"nodes", row.nodes},
                    {"calls", row.calls},
                    {"items", row.items},
                    {"threads", row.threads},
                    {"share", scaling.shareOf(row.parallelSeconds)},
                    {"lost", scaling.shareOf(row.lostSeconds)}});
  }
  return list;
}

}  // namespace

Scaling Scaling::of(Context& context) {
  Scaling scaling{.threads = context.threads()};
  for (const vmx_scaling_entry* entry : context.scaling()) {
    scaling.serialSeconds += entry->serial_seconds;
    scaling.parallelSeconds += entry->parallel_seconds;
    scaling.sites.push_back(
        {.kernel = entry->kernel,
         .nodes = {entry->nodes, entry->nodes + entry->node_count},
         .calls = entry->calls,
         .items = entry->items,
         .threads = entry->threads,
         .parallelSeconds = entry->parallel_seconds,
         .lostSeconds = std::max(entry->parallel_seconds - entry->serial_seconds / scaling.threads, 0.0)});
  }
  sortByLoss(scaling.sites);
  return scaling;
}

void printScaling(const Scaling& scaling) {
  printLine();
  printLine("speed-up on {} thread{}: at most {:.1f}x", scaling.threads, scaling.threads == 1 ? "" : "s",
            scaling.ceiling());
  printLine("({})", kScalingCaveat);
  printLosses("site", scaling.sites, scaling);
  printLosses("kernel", lossesByKernel(scaling.sites), scaling);
}

Json describeScaling(const Scaling& scaling) {
  return {{"ceiling", scaling.ceiling()},
          {"note", kScalingCaveat},
          {"serial_seconds", scaling.serialSeconds},
          {"parallel_seconds", scaling.parallelSeconds},
          {"sites", describeLosses(scaling.sites, scaling)},
          {"kernels", describeLosses(lossesByKernel(scaling.sites), scaling)}};
}

}  // namespace vmx::tools
