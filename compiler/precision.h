#pragma once

#include <cstdint>

namespace vmx {

/// What the float32 operands of matmuls, convolutions and attention may be rounded to. Sums stay float32. The CPU
/// rounds only for Bf16.
enum class Precision : uint8_t { Fp32, Tf32, F16, Bf16 };

/// What the weights of matmuls are rounded to while compiling.
enum class WeightFormat : uint8_t { Exact, F16, Int8, Int4 };

}  // namespace vmx
