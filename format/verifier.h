#pragma once

#include "format/vmx_generated.h"

namespace vmx {

/// Checks everything that the VM then takes on trust: every index is in range, every jump lands on an instruction, no
/// instruction writes a constant, every list has the length that its reader expects, and no function runs off its end.
/// What kernels do with their arguments is beyond it. Throws UserError.
void verify(const fb::ExecutableT& executable);

}  // namespace vmx
