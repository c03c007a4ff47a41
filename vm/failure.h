#pragma once

#include <cstdint>
#include <span>

#include "vm/machine.h"

// The ways in which bytecode fails a run, kept out of the interpreter's loop.

namespace vmx {

[[noreturn]] void failWithMessage(const Machine& machine, uint32_t message, std::span<const int64_t> values);
[[noreturn]] void failCheck(const Machine& machine, uint32_t message, std::span<const uint32_t> registers);
[[noreturn]] void failLaunch(const Machine& machine, uint32_t site, const Fault& fault);
[[noreturn]] void failOverflow(int64_t a, char operation, int64_t b);

}  // namespace vmx
