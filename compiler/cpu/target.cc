#include "compiler/cpu/target.h"

#include <set>

#include "format/error.h"
#include "vm/cpu/host.h"

namespace vmx::compiler {
namespace {

CpuTarget targetOfLevel(int level) {
  if (level < 2) throw UserError(ErrorKind::Unsupported, "this CPU is older than x86-64-v2, the oldest target");
  return {fmt::format("x86-64-v{}", level), 1 << level, level == 4 ? 24 : 12};
}

}  // namespace

CpuTarget hostTarget() { return targetOfLevel(hostCpuLevel()); }

std::vector<CpuTarget> resolveTargets(const std::vector<std::string>& names) {
  std::set<int> levels;
  for (const std::string& name : names) {
    if (name == "portable") {
      levels.insert({2, 3, 4});
    } else if (name == "native") {
      levels.insert(hostCpuLevel());
    } else if (cpuLevelOf(name) != 0) {
      levels.insert(cpuLevelOf(name));
    } else {
      throw UserError(
          ErrorKind::InvalidArgument,
          "there is no target '{}'; choose among portable, native, x86-64-v2, x86-64-v3, x86-64-v4 and cuda", name);
    }
  }
  if (levels.empty()) throw UserError(ErrorKind::InvalidArgument, "no target is given");
  std::vector<CpuTarget> targets;
  for (const int level : levels) targets.push_back(targetOfLevel(level));
  return targets;
}

}  // namespace vmx::compiler
