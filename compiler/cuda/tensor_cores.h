#pragma once

#include <array>

#include "compiler/cuda/intrinsics.h"
#include "compiler/precision.h"

// A warp multiplies 16 rows by 8 columns, to a depth of 32 bytes. With g = lane / 4 and t = lane % 4, a thread holds
// 32-bit words t and t + 4 of the rows g and g + 8 and of the column g, and the sums of those rows in the columns
// 2t and 2t + 1.
namespace vmx::compiler::cuda {

inline constexpr int kFragmentRows = 16;
inline constexpr int kFragmentColumns = 8;
inline constexpr int kFragmentBytes = 32;

/// Word t of row g and of row g + 8, then word t + 4 of each.
using LeftFragment = std::array<Val, 4>;
using RightFragment = std::array<Val, 2>;
/// Two of row g, then two of row g + 8.
using Sums = std::array<Val, 4>;

/// What the operands are. Sums of floats are float32, and those of bytes int32. The bytes on the right are signed.
enum class Operands : uint8_t { Tf32, F16, Bf16, U8, I8 };

/// For any precision but Fp32.
Operands operandsFor(Precision precision);
int operandBytesOf(Operands operands);
const char* typeNameOf(Operands operands);
/// Rounds float32s to operands, and packs them into int32s.
std::vector<Val> operandWords(std::span<const Val> values, Operands operands);
Sums multiplyAdd(const LeftFragment& left, const RightFragment& right, const Sums& sums, Operands operands);
void multiplyInto(std::span<const Variable> sums, const LeftFragment& left, const RightFragment& right,
                  Operands operands);

/// Four matrices of 8 rows of 16 bytes from shared memory; lane 8m + r points to row r of matrix m. A thread gets word
/// t of row g of each, or if `transposes`, the 16-bit elements g of rows 2t and 2t + 1.
std::array<Val, 4> loadMatrices(Val pointer, bool transposes = false);

}  // namespace vmx::compiler::cuda
