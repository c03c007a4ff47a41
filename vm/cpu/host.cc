#include "vm/cpu/host.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <limits>
#include <string>
#include <vector>

#include "format/error.h"
#include "vm/cpu/topology.h"
#include "vm/lazy.h"

namespace vmx {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kNoQuota = std::numeric_limits<int>::max();

int detectCpuLevel() {
  __builtin_cpu_init();
  if (__builtin_cpu_supports("x86-64-v4")) return 4;
  if (__builtin_cpu_supports("x86-64-v3")) return 3;
  return __builtin_cpu_supports("x86-64-v2") ? 2 : 1;
}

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

std::vector<int> allowedCpus() {
  std::array<cpu_set_t, 8> mask = {};  // room for the 8192 CPUs that Linux allows
  sched_getaffinity(0, sizeof mask, mask.data());
  const int count = CPU_COUNT_S(sizeof mask, mask.data());
  std::vector<int> cpus;
  for (int cpu = 0; std::ssize(cpus) < count; ++cpu) {
    if (CPU_ISSET_S(cpu, sizeof mask, mask.data())) cpus.push_back(cpu);
  }
  return cpus;
}

}  // namespace

int cpuLevelOf(std::string_view target) {
  if (target == "x86-64-v2") return 2;
  if (target == "x86-64-v3") return 3;
  return target == "x86-64-v4" ? 4 : 0;
}

int hostCpuLevel() {
  const char* cap = std::getenv("VMX_CPU_LEVEL");
  if (cap == nullptr || *cap == '\0') return detectCpuLevel();
  if (cpuLevelOf(cap) == 0) {
    throw UserError(ErrorKind::InvalidArgument, "VMX_CPU_LEVEL is '{}'; use x86-64-v2, x86-64-v3 or x86-64-v4", cap);
  }
  return std::min(detectCpuLevel(), cpuLevelOf(cap));
}

bool hostHasVnni(std::string_view target) {
  const int level = cpuLevelOf(target) != 0 ? cpuLevelOf(target) : hostCpuLevel();
  if (level == 4) return __builtin_cpu_supports("avx512vnni");
  return level == 3 && __builtin_cpu_supports("avxvnni");
}

int64_t coreCacheBytes() {
  constexpr int64_t kCommonSize = int64_t{512} << 10;
  static constinit Lazy<int64_t> level2;
  const int64_t reported = level2.get([] { return sysconf(_SC_LEVEL2_CACHE_SIZE); });
  return reported > 0 ? reported : kCommonSize;
}

int availableThreads() {
  static constinit Lazy<int64_t> quota;
  static constinit Lazy<CpuTopology> topology;
  const int cores = topology.get([] { return CpuTopology("/sys/devices/system/cpu"); }).countCores(allowedCpus());
  return static_cast<int>(std::clamp<int64_t>(cores, 1, quota.get(cgroupQuota)));
}

}  // namespace vmx
