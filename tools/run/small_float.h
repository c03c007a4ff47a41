#pragma once

#include <cstdint>
#include <optional>

#include "format/dtype.h"

// The floating-point types of 16 bits and fewer.

namespace vmx::tools {

double decodeSmallFloat(DType dtype, uint32_t code);

/// The nearest code, with ties to even; nothing for a value outside the type's range.
std::optional<uint32_t> encodeSmallFloat(DType dtype, double value);

}  // namespace vmx::tools
