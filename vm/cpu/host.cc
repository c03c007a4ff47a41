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

// Features come from the compiler's own library: Debian's cpuinfo knows no AVX-VNNI, and no features at all without
// /proc.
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

int cpuLevelOf(std::string_view target) {
  if (target == "x86-64-v2") return 2;
  if (target == "x86-64-v3") return 3;
  return target == "x86-64-v4" || target == kBf16Target ? 4 : 0;
}

int hostCpuLevel() {
  const char* cap = std::getenv("VMX_CPU_LEVEL");
  if (cap == nullptr || *cap == '\0') return detectCpuLevel();
  if (cpuLevelOf(cap) == 0) {
    throw UserError(ErrorKind::InvalidArgument, "VMX_CPU_LEVEL is '{}'; use x86-64-v2, x86-64-v3 or x86-64-v4", cap);
  }
  return std::min(detectCpuLevel(), cpuLevelOf(cap));
}

bool hostHasBf16() {
  const char* cap = std::getenv("VMX_CPU_LEVEL");
  const bool isAllowed = cap == nullptr || *cap == '\0' || cap == kBf16Target;
  return isAllowed && hostCpuLevel() == 4 && __builtin_cpu_supports("avx512bf16");
}

bool hostHasVnni(std::string_view target) {
  const int level = cpuLevelOf(target) != 0 ? cpuLevelOf(target) : hostCpuLevel();
  if (level == 4) return __builtin_cpu_supports("avx512vnni");
  return level == 3 && __builtin_cpu_supports("avxvnni");
}

int64_t coreCacheBytes() {
  constexpr int64_t kCommonSize = int64_t{512} << 10;
  const cpuinfo_cache* level2 = processors().empty() ? nullptr : processors()[0].cache.l2;
  return level2 != nullptr ? level2->size : kCommonSize;
}

// Intel's cores read one stream a quarter slower than eight, and AMD's read eight a quarter slower than one.
int coreStreams() {
  __builtin_cpu_init();
  return __builtin_cpu_is("intel") ? 8 : 1;
}

int availableThreads() {
  static constinit Lazy<int64_t> quota;
  return static_cast<int>(std::clamp<int64_t>(allowedCores(), 1, quota.get(cgroupQuota)));
}

}  // namespace vmx
