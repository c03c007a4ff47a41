// Features come from the compiler's own library: Debian's cpuinfo knows no AVX-VNNI, and no features at all without
// /proc.

#ifdef __x86_64__

#include <xmmintrin.h>

#include "vm/cpu/architecture.h"

namespace vmx {

std::string_view hostArchitecture() { return "x86-64"; }

bool cpuRuns(std::string_view target) {
  __builtin_cpu_init();
  if (target == "x86-64-v2") return __builtin_cpu_supports("x86-64-v2");
  if (target == "x86-64-v3") return __builtin_cpu_supports("x86-64-v3");
  return __builtin_cpu_supports("x86-64-v4") && (target == "x86-64-v4" || __builtin_cpu_supports("avx512bf16"));
}

int dotWidthFor(std::string_view target) {
  if (target.starts_with("x86-64-v4")) return __builtin_cpu_supports("avx512vnni") ? 4 : 2;
  return target == "x86-64-v3" && __builtin_cpu_supports("avxvnni") ? 4 : 2;
}

// Intel's cores read one stream a quarter slower than eight, and AMD's read eight a quarter slower than one.
int coreStreams() {
  __builtin_cpu_init();
  return __builtin_cpu_is("intel") ? 8 : 1;
}

void pauseCore() { _mm_pause(); }

}  // namespace vmx

#endif
