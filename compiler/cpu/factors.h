#pragma once

#include "compiler/cpu/evaluator.h"

namespace vmx::compiler {

/// What a tile multiplies. With bytes, an element of either operand is a word of four, the first operand's unsigned
/// and the second's signed, and a sum is an int32. Words and sums are held as the float32 of the same bits.
enum class Factors : uint8_t {
  F32,
  F16,  // in the second operand only, like the next
  Bf16,
  Bytes,
  SmallBytes,  // no pair of the unsigned ones is over 256, so that its products' sum fits 16 bits
  VnniBytes,
  EvenBytes,  // two of the four products, like the next; the first operand holds its two bytes as int16
  OddBytes,
};

/// For weights of a float dtype.
Factors factorsOf(DType dtype);
/// Writes `body` with VNNI and, for CPUs without it, with `otherwise`. The stage must have DotWidth among its sizes.
void withByteFactors(Evaluator& e, Factors otherwise, const std::function<void(Factors)>& body);

/// How many vectors of sums a tile may keep in registers.
int accumulatorsFor(Factors factors, const CpuTarget& target);
/// The vector of the second operand that starts at an element.
Val loadFactors(Factors factors, Val base, Val element, int lanes);
Val addSums(Factors factors, Val a, Val b);
/// With VnniBytes, the function that it is written into needs a CPU that has them.
Val multiplyAdd(Factors factors, Val first, Val second, Val sum);

}  // namespace vmx::compiler
