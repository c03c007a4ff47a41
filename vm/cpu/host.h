#pragma once

#include <cstdint>
#include <vector>

#include "format/cpu_targets.h"
#include "vm/cpu/architecture.h"

namespace vmx {

/// The targets that this machine runs and the environment variable VMX_CPU_LEVEL allows, the best last.
std::vector<CpuTargetInfo> hostTargets();

/// The last of those. A CPU that runs none is a UserError.
CpuTargetInfo bestHostTarget();

/// The size of one core's second-level cache, or a common one if the system does not tell.
int64_t coreCacheBytes();

/// One for each physical core in the affinity mask, within the cgroup's quota. A core's hardware threads share its
/// vector units and caches, which one kernel already fills.
int availableThreads();

}  // namespace vmx
