#pragma once

#include <cstdint>
#include <span>

#include "vm/machine.h"

namespace vmx {

// Both take inputs that fit the function's signature, and outputs that hold nothing.

void interpret(Machine& machine, std::span<const TensorView> inputs, std::span<Output> outputs);

/// Skips kernels and allocation. Returns the bytes that the function's regions would need.
int64_t interpretDry(Machine& machine, std::span<const TensorView> inputs, std::span<Output> outputs);

}  // namespace vmx
