// The cpuinfo library knows this too, but parses all of /proc/cpuinfo for it, which takes half as long as loading a
// model even with two CPUs. Without /proc it prints an error and reports a CPU that has no features.

#include "vm/cpu/topology.h"

#include <fmt/core.h>

#include <fstream>
#include <set>
#include <vector>

namespace vmx {
namespace {

/// Reads a file such as "0-3,8". It gives nothing if there is none.
std::vector<int> readCpuList(const std::filesystem::path& path) {
  std::vector<int> cpus;
  std::ifstream list(path);
  for (int first = 0; list >> first; list.ignore()) {
    int last = first;
    if (list.peek() == '-') list.ignore() >> last;
    for (int cpu = first; cpu <= last; ++cpu) cpus.push_back(cpu);
  }
  return cpus;
}

}  // namespace

CpuTopology::CpuTopology(const std::filesystem::path& folder) {
  if (std::ifstream(folder / "smt/active").get() == '0') return;  // saves a file for each core
  for (const int cpu : readCpuList(folder / "online")) {
    if (coreOfCpu_.contains(cpu)) continue;
    for (const int sibling : readCpuList(folder / fmt::format("cpu{}/topology/thread_siblings_list", cpu))) {
      coreOfCpu_[sibling] = cpu;
    }
  }
}

int CpuTopology::countCores(std::span<const int> cpus) const {
  std::set<int> cores;
  for (const int cpu : cpus) {
    const auto core = coreOfCpu_.find(cpu);
    cores.insert(core == coreOfCpu_.end() ? cpu : core->second);
  }
  return static_cast<int>(cores.size());
}

}  // namespace vmx
