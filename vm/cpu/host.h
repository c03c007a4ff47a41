#pragma once

#include <cstdint>
#include <string_view>

namespace vmx {

/// x86-64-v4 with AVX512-BF16.
inline constexpr std::string_view kBf16Target = "x86-64-v4+bf16";

/// 2, 3 or 4 for "x86-64-v2", "x86-64-v3", and "x86-64-v4" or kBf16Target; 0 for any other target.
int cpuLevelOf(std::string_view target);

/// The highest x86-64 level, from 1 to 4, that this machine runs and the environment variable VMX_CPU_LEVEL allows.
int hostCpuLevel();

/// Whether it runs kBf16Target. A level in VMX_CPU_LEVEL rules that out.
bool hostHasBf16();

/// Whether it sums products of bytes in one step, in the vectors of a target's code.
bool hostHasVnni(std::string_view target);

/// The size of one core's second-level cache, or a common one if the system does not tell.
int64_t coreCacheBytes();

/// The pages that one core best reads side by side: 1 or 8.
int coreStreams();

/// One for each physical core in the affinity mask, within the cgroup's quota. A core's hardware threads share its
/// vector units and caches, which one kernel already fills.
int availableThreads();

}  // namespace vmx
