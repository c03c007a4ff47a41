#pragma once

#include <bit>
#include <cmath>
#include <initializer_list>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "tests/cuda/driver/warp.h"

namespace standin {

/// An instruction's name and qualifiers. A decoder takes those that it implements, and any left over is refused.
class Mnemonic {
 public:
  explicit Mnemonic(std::string_view text);

  std::string_view name() const { return name_; }
  bool take(std::string_view qualifier);
  /// The position in `choices` of the one taken, or -1.
  int takeOneOf(std::initializer_list<std::string_view> choices);
  /// The first type that is left; it has no bits if there is none.
  Type takeType();
  Space takeSpace();
  bool isUsedUp() const { return qualifiers_.empty(); }

 private:
  std::string_view name_;
  std::vector<std::string_view> qualifiers_;
};

/// What an instruction does, and how many operands it must have. Without a handler, it is unknown.
struct Meaning {
  Handler run = nullptr;
  int operandCount = 0;
};

// Each is given the instruction with its operands, and may fill in its other fields. Unless it knows the name, it takes
// no qualifier.
Meaning decodeArithmetic(Mnemonic& mnemonic, Instruction& instruction);
Meaning decodeConversion(Mnemonic& mnemonic, Instruction& instruction);
Meaning decodeAccess(Mnemonic& mnemonic, Instruction& instruction);
Meaning decodeMatrices(Mnemonic& mnemonic, Instruction& instruction);
Meaning decodeCollective(Mnemonic& mnemonic, Instruction& instruction);

using Half = _Float16;

template <typename T>
T fromBits(uint64_t bits) {
  if constexpr (std::is_same_v<T, bool>)
    return (bits & 1) != 0;
  else if constexpr (std::is_same_v<T, Half>)
    return std::bit_cast<Half>(static_cast<uint16_t>(bits));
  else if constexpr (std::is_same_v<T, float>)
    return std::bit_cast<float>(static_cast<uint32_t>(bits));
  else if constexpr (std::is_same_v<T, double>)
    return std::bit_cast<double>(bits);
  else
    return static_cast<T>(bits);
}

/// A GPU gives every NaN of up to 32 bits the same pattern, on which rounding by integer addition overflows.
template <typename T>
uint64_t toBits(T value) {
  if constexpr (std::is_same_v<T, Half>)
    return std::isnan(float{value}) ? 0x7fff : std::bit_cast<uint16_t>(value);
  else if constexpr (std::is_same_v<T, float>)
    return std::isnan(value) ? 0x7fffffff : std::bit_cast<uint32_t>(value);
  else if constexpr (std::is_same_v<T, double>)
    return std::bit_cast<uint64_t>(value);
  else
    return static_cast<uint64_t>(value);
}

inline float fromBrainBits(uint64_t bits) { return fromBits<float>(bits << 16); }
inline uint16_t toBrainBits(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  return std::isnan(value) ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}
/// What a tensor core makes of a float32.
inline float truncatedToTf32(uint64_t bits) { return fromBits<float>(bits & 0xffffe000); }

template <typename Function, typename... Sources, size_t... kIndices>
void applyToLanes(Warp& warp, const Instruction& instruction, std::index_sequence<kIndices...>) {
  const std::array sources = {warp.values[instruction.operands[kIndices + 1]].data()...};
  Lanes result;
  for (int lane = 0; lane < kLanes; ++lane) {
    result[lane] = toBits(Function()(fromBits<Sources>(sources[kIndices][lane])...));
  }
  warp.write(instruction.operands[0], result, (warp.undefined[instruction.operands[kIndices + 1]] | ...));
}

template <typename Function, typename Value, typename... Sources>
Meaning lanewiseBy(Value (Function::*)(Sources...) const) {
  return {[](Warp& warp, const Instruction& instruction) {
            applyToLanes<Function, Sources...>(warp, instruction, std::index_sequence_for<Sources...>());
          },
          1 + sizeof...(Sources)};
}

/// The instruction that applies a lambda without captures. It also runs on idle lanes, so it must accept any bits.
template <typename Function>
Meaning lanewise(Function) {
  return lanewiseBy(&Function::operator());
}

}  // namespace standin
