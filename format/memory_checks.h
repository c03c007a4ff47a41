#pragma once

#include "format/environment.h"

namespace vmx {

/// Whether the environment variable VMX_CHECK_MEMORY is on. The compiler then gives each slot of an arena a region of
/// its own, and the VM puts regions and outputs in guarded memory.
inline bool checksMemory() { return switchInEnvironment("VMX_CHECK_MEMORY").value_or(false); }

}  // namespace vmx
