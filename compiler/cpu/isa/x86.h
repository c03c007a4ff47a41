#pragma once

#include "compiler/cpu/isa/processor.h"

namespace vmx::compiler::x86 {

/// x86-64-v2, v3 or v4. An older level is a UserError.
Processor processorOfLevel(int level);
/// x86-64-v4 with AVX512-BF16.
Processor processorWithBf16();

}  // namespace vmx::compiler::x86
