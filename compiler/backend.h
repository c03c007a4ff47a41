#pragma once

#include <cstdint>

namespace vmx {

/// What a graph is compiled for. A model is imported, optimised and emitted once for each.
enum class Backend : uint8_t { Cpu, Cuda };

/// What the float32 operands of CUDA's products, convolutions and attention are rounded to. Sums stay float32.
enum class Precision : uint8_t { Fp32, Tf32, F16, Bf16 };

/// What the weights of products are rounded to while compiling.
enum class WeightFormat : uint8_t { Exact, F16, Int8, Int4 };

}  // namespace vmx
