#pragma once

#include <span>

#include "compiler/kernel/element_reader.h"

namespace vmx::compiler {

/// One launch for several nests and convolutions, of which each can take the result of the one before. Those results
/// are not among its buffers.
Launch pipelineOf(std::span<const Launch> launches);

}  // namespace vmx::compiler
