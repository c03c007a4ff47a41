#pragma once

#include <cstdint>
#include <span>

#include "vm/machine.h"

namespace vmx {

/// The operands that `infer` and `invoke` share.
struct ExternalCall {
  uint32_t external = 0;
  std::span<const uint32_t> buffers;
  std::span<const uint32_t> sizes;
};

/// Throws UserError if an input has no data, as happens in a dry run.
void inferExternal(Machine& machine, const ExternalCall& call, std::span<const uint32_t> results);

void invokeExternal(Machine& machine, const ExternalCall& call);

}  // namespace vmx
