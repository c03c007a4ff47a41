#pragma once

#include "compiler/cpu/isa/processor.h"

namespace vmx::compiler::aarch64 {

/// For one of this architecture's names in kCpuTargets.
Processor processorOf(std::string_view target);

}  // namespace vmx::compiler::aarch64
