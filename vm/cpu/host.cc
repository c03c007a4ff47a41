#include "vm/cpu/host.h"

#include <cpuinfo.h>
#include <sched.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <limits>
#include <set>
#include <span>
#include <string>

#include "format/error.h"
#include "vm/lazy.h"

namespace vmx {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kNoQuota = std::numeric_limits<int>::max();

// A group without a quota says "max" or -1.
int64_t coresOf(std::istream& quotaText, std::istream& periodText) {
  int64_t quota = 0;
  int64_t period = 0;
  const bool isSet = quotaText >> quota && periodText >> period && quota > 0 && period > 0;
  return isSet ? (quota + period - 1) / period : kNoQuota;
}

int64_t quotaOfGroup(const fs::path& group) {
  std::ifstream unified("/sys/fs/cgroup" / group / "cpu.max");
  std::ifstream quota("/sys/fs/cgroup/cpu" / group / "cpu.cfs_quota_us");
  std::ifstream period("/sys/fs/cgroup/cpu" / group / "cpu.cfs_period_us");
  return std::min(coresOf(unified, unified), coresOf(quota, period));
}

// The tightest quota of the process's group and those above it.
int64_t cgroupQuota() {
  int64_t cores = quotaOfGroup({});
  std::ifstream memberships("/proc/self/cgroup");
  for (std::string line; std::getline(memberships, line);) {
    const size_t slash = line.find('/');
    const bool limitsCpu = line.starts_with("0::") || line.find(":cpu,") < slash || line.find(":cpu:") < slash;
    if (!limitsCpu || slash == std::string::npos) continue;
    for (fs::path group = fs::path(line.substr(slash)).relative_path(); !group.empty(); group = group.parent_path()) {
      cores = std::min(cores, quotaOfGroup(group));
    }
  }
  return cores;
}

/// Empty if the system does not tell, as without /proc.
std::span<const cpuinfo_processor> processors() {
  static constinit Lazy<bool> isKnown;
  if (!isKnown.get(cpuinfo_initialize)) return {};
  return {cpuinfo_get_processors(), cpuinfo_get_processors_count()};
}

int allowedCores() {
  std::array<cpu_set_t, 8> mask = {};  // room for the 8192 CPUs that Linux allows
  sched_getaffinity(0, sizeof mask, mask.data());
  std::set<const cpuinfo_core*> cores;
  for (const cpuinfo_processor& processor : processors()) {
    if (CPU_ISSET_S(processor.linux_id, sizeof mask, mask.data())) cores.insert(processor.core);
  }
  return cores.empty() ? CPU_COUNT_S(sizeof mask, mask.data()) : static_cast<int>(cores.size());
}

}  // namespace

std::vector<CpuTargetInfo> hostTargets() {
  const char* variable = std::getenv("VMX_CPU_LEVEL");
  const std::string_view cap = variable != nullptr ? variable : "";
  std::vector<CpuTargetInfo> targets;
  std::string names;
  for (const CpuTargetInfo& target : kCpuTargets) {
    if (target.architecture != hostArchitecture()) continue;
    if (cpuRuns(target.name)) targets.push_back(target);
    if (target.name == cap) return targets;
    names += fmt::format("{}{}", names.empty() ? "" : ", ", target.name);
  }
  if (!cap.empty()) throw UserError(ErrorKind::InvalidArgument, "VMX_CPU_LEVEL is '{}'; use one of {}", cap, names);
  return targets;
}

CpuTargetInfo bestHostTarget() {
  const std::vector<CpuTargetInfo> targets = hostTargets();
  if (targets.empty()) throw UserError(ErrorKind::Unsupported, "VMX needs x86-64-v2, and this CPU is older than that");
  return targets.back();
}

int64_t coreCacheBytes() {
  constexpr int64_t kCommonSize = int64_t{512} << 10;
  const cpuinfo_cache* level2 = processors().empty() ? nullptr : processors()[0].cache.l2;
  return level2 != nullptr ? level2->size : kCommonSize;
}

int availableThreads() {
  static constinit Lazy<int64_t> quota;
  return static_cast<int>(std::clamp<int64_t>(allowedCores(), 1, quota.get(cgroupQuota)));
}

}  // namespace vmx
