#pragma once

#include "compiler/cpu/isa/processor.h"

namespace vmx::compiler::x86 {

/// x86-64-v2, v3 or v4. An older level is a UserError.
Processor processorOfLevel(int level);

}  // namespace vmx::compiler::x86
