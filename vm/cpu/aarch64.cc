#ifdef __aarch64__

#include <sys/auxv.h>

#include <cstdint>

#include "vm/cpu/architecture.h"

namespace vmx {
namespace {

// From Linux's asm/hwcap.h, which lacks the last two before 5.6.
constexpr uint64_t kHasDotProduct = 1 << 20;  // in AT_HWCAP
constexpr uint64_t kHasI8mm = 1 << 13;        // in AT_HWCAP2
constexpr uint64_t kHasBf16 = 1 << 14;

}  // namespace

std::string_view hostArchitecture() { return "aarch64"; }

bool cpuRuns(std::string_view target) { return target == "aarch64" || (getauxval(AT_HWCAP2) & kHasBf16) != 0; }

int dotWidthFor(std::string_view) {
  if ((getauxval(AT_HWCAP) & kHasDotProduct) == 0) return 2;
  return (getauxval(AT_HWCAP2) & kHasI8mm) != 0 ? 8 : 4;
}

int coreStreams() { return 1; }

// Most cores take no time over `yield`.
void pauseCore() { asm volatile("isb"); }

}  // namespace vmx

#endif
