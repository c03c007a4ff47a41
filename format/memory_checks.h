#pragma once

#include <cstdlib>
#include <string_view>

namespace vmx {

/// Whether the environment variable VMX_CHECK_MEMORY is 1. The compiler then gives each slot of an arena a region of
/// its own, and the VM puts regions and outputs in guarded memory.
inline bool checksMemory() {
  const char* choice = std::getenv("VMX_CHECK_MEMORY");
  return choice != nullptr && std::string_view(choice) == "1";
}

}  // namespace vmx
