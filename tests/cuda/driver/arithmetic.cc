// The instructions that compute a value in each lane from values of the same lane.

#include <algorithm>
#include <limits>

#include "tests/cuda/driver/decode.h"

namespace standin {
namespace {

__extension__ using Int128 = __int128;

/// The wrapping operations are done in 64 bits, whatever the type: no reader looks at the bits above its own.
using Word = uint64_t;

/// A choice hands on only the definedness of what it chose.
void select(Warp& warp, const Instruction& instruction) {
  const auto& at = instruction.operands;
  Lanes result;
  for (int lane = 0; lane < kLanes; ++lane) {
    const Word first = -(warp.values[at[3]][lane] & 1);
    result[lane] = (warp.values[at[1]][lane] & first) | (warp.values[at[2]][lane] & ~first);
  }
  Mask undefined = 0;
  if ((warp.undefined[at[1]] | warp.undefined[at[2]]) != 0) {
    const Mask truth = warp.truthOf(at[3]);
    undefined = (warp.undefined[at[1]] & truth) | (warp.undefined[at[2]] & ~truth);
  }
  warp.write(at[0], result, undefined | warp.undefined[at[3]]);
}

/// `and` or `or` of predicates, which one defined operand may decide alone.
template <bool kIsOr>
void connect(Warp& warp, const Instruction& instruction) {
  const auto& at = instruction.operands;
  Lanes result;
  for (int lane = 0; lane < kLanes; ++lane) {
    const Word a = warp.values[at[1]][lane];
    result[lane] = kIsOr ? a | warp.values[at[2]][lane] : a & warp.values[at[2]][lane];
  }
  Mask undefined = warp.undefined[at[1]] | warp.undefined[at[2]];
  for (const Register source : {at[1], at[2]}) {
    if (undefined != 0) undefined &= warp.undefined[source] | (kIsOr ? ~warp.truthOf(source) : warp.truthOf(source));
  }
  warp.write(at[0], result, undefined);
}

template <typename T>
Meaning comparison(Mnemonic& mnemonic) {
  if (mnemonic.take("eq")) return lanewise([](T a, T b) { return a == b; });
  if (mnemonic.take("ne")) return lanewise([](T a, T b) { return a < b || a > b; });
  if (mnemonic.take("lt")) return lanewise([](T a, T b) { return a < b; });
  if (mnemonic.take("le")) return lanewise([](T a, T b) { return a <= b; });
  if (mnemonic.take("gt")) return lanewise([](T a, T b) { return a > b; });
  if (mnemonic.take("ge")) return lanewise([](T a, T b) { return a >= b; });
  if constexpr (std::is_unsigned_v<T>) {
    if (mnemonic.take("lo")) return lanewise([](T a, T b) { return a < b; });
    if (mnemonic.take("ls")) return lanewise([](T a, T b) { return a <= b; });
    if (mnemonic.take("hi")) return lanewise([](T a, T b) { return a > b; });
    if (mnemonic.take("hs")) return lanewise([](T a, T b) { return a >= b; });
  } else if constexpr (!std::is_integral_v<T>) {
    if (mnemonic.take("equ")) return lanewise([](T a, T b) { return !(a < b || a > b); });
    if (mnemonic.take("neu")) return lanewise([](T a, T b) { return a != b; });
    if (mnemonic.take("ltu")) return lanewise([](T a, T b) { return !(a >= b); });
    if (mnemonic.take("leu")) return lanewise([](T a, T b) { return !(a > b); });
    if (mnemonic.take("gtu")) return lanewise([](T a, T b) { return !(a <= b); });
    if (mnemonic.take("geu")) return lanewise([](T a, T b) { return !(a < b); });
    if (mnemonic.take("num")) return lanewise([](T a, T b) { return a < b || a >= b; });
    if (mnemonic.take("nan")) return lanewise([](T a, T b) { return !(a < b || a >= b); });
  }
  return {};
}

Word lowBits(uint32_t count) { return count >= 64 ? ~Word{0} : (Word{1} << count) - 1; }

Word permuteBytes(uint32_t a, uint32_t b, uint32_t picks) {
  Word result = 0;
  for (int i = 0; i < 4; ++i) {
    const uint32_t pick = picks >> 4 * i;
    const auto byte = static_cast<int8_t>((Word{b} << 32 | a) >> 8 * (pick & 7));
    result |= Word{static_cast<uint8_t>((pick & 8) != 0 ? byte >> 7 : byte)} << 8 * i;
  }
  return result;
}

Meaning wrapping(Mnemonic& mnemonic) {
  const std::string_view name = mnemonic.name();
  if (name == "add") return lanewise([](Word a, Word b) { return a + b; });
  if (name == "sub") return lanewise([](Word a, Word b) { return a - b; });
  if (name == "neg") return lanewise([](Word a) { return -a; });
  if (name == "and") return lanewise([](Word a, Word b) { return a & b; });
  if (name == "or") return lanewise([](Word a, Word b) { return a | b; });
  if (name == "xor") return lanewise([](Word a, Word b) { return a ^ b; });
  if (name == "not") return lanewise([](Word a) { return ~a; });
  if (name == "shl") return lanewise([](Word a, uint32_t n) { return n < 64 ? a << n : 0; });
  if (name == "mul" && mnemonic.take("lo")) return lanewise([](Word a, Word b) { return a * b; });
  if (name == "mad" && mnemonic.take("lo")) return lanewise([](Word a, Word b, Word c) { return a * b + c; });
  if (name == "prmt") return lanewise([](uint32_t a, uint32_t b, uint32_t c) { return permuteBytes(a, b, c); });
  if (name == "bmsk" && mnemonic.take("clamp"))
    return lanewise([](uint32_t at, uint32_t length) { return at >= 32 ? 0 : lowBits(length) << at; });
  if (name == "bfi") {
    return lanewise([](Word field, Word into, uint8_t at, uint8_t length) {
      return at >= 64 ? into : (into & ~(lowBits(length) << at)) | (field & lowBits(length)) << at;
    });
  }
  if (name == "shf" && mnemonic.take("wrap")) {
    if (mnemonic.take("l")) return lanewise([](uint32_t a, Word b, Word n) { return (b << 32 | a) << (n & 31) >> 32; });
    if (mnemonic.take("r")) return lanewise([](uint32_t a, Word b, Word n) { return (b << 32 | a) >> (n & 31); });
  }
  return {};
}

template <typename T>
Meaning integer(Mnemonic& mnemonic) {
  static constexpr uint32_t kBits = 8 * sizeof(T);
  static constexpr bool kIsSigned = std::is_signed_v<T>;
  const std::string_view name = mnemonic.name();
  if (name == "setp") return comparison<T>(mnemonic);
  if (name == "min") return lanewise([](T a, T b) { return std::min(a, b); });
  if (name == "max") return lanewise([](T a, T b) { return std::max(a, b); });
  if (name == "shr") return lanewise([](T a, uint32_t n) -> T { return n < kBits ? a >> n : a >> (kBits - 1) >> 1; });
  // PTX leaves the result of a division by zero open.
  if (name == "div") {
    return lanewise([](T a, T b) -> Word { return b == 0 ? ~Word{0} : kIsSigned && b == T(-1) ? -Word(a) : a / b; });
  }
  if (name == "rem") {
    return lanewise([](T a, T b) -> Word { return b == 0 ? ~Word{0} : kIsSigned && b == T(-1) ? 0 : a % b; });
  }
  if (name == "mul" && mnemonic.take("hi")) {
    return lanewise([](T a, T b) -> Word {
      if constexpr (kIsSigned)
        return Int128{a} * b >> kBits;
      else
        return __extension__ static_cast<unsigned __int128>(a) * b >> kBits;
    });
  }
  if constexpr (kBits < 64) {
    if (name == "mul" && mnemonic.take("wide")) return lanewise([](T a, T b) { return Word(a) * Word(b); });
    if (name == "mad" && mnemonic.take("wide")) return lanewise([](T a, T b, Word c) { return Word(a) * Word(b) + c; });
  }
  if (name == "bfe") {
    return lanewise([](T a, uint8_t at, uint8_t length) -> Word {
      if (length == 0) return 0;
      const auto field = static_cast<Word>(Int128{a} >> std::min<uint32_t>(at, kBits));
      return extended(field, {kIsSigned ? 's' : 'u', std::min<uint8_t>(length, 64)});
    });
  }
  if constexpr (kIsSigned) {
    if (name == "abs") return lanewise([](T a) { return a < 0 ? -Word(a) : Word(a); });
  } else {
    if (name == "popc") return lanewise([](T a) { return std::popcount(a); });
    if (name == "brev") {
      return lanewise([](T a) {
        Word reversed = 0;
        for (uint32_t i = 0; i < kBits; ++i) reversed = reversed << 1 | (a >> i & 1);
        return reversed;
      });
    }
    if (name == "clz") return lanewise([](T a) { return std::countl_zero(a); });
  }
  return wrapping(mnemonic);
}

float flushed(float x) { return std::abs(x) < std::numeric_limits<float>::min() ? std::copysign(0.0f, x) : x; }

/// These come out more exact than on a GPU, where they are good to about 2 units in the last place.
template <bool kFlushes>
Meaning approximation(std::string_view name) {
  static constexpr auto kEnds = [](float x) { return kFlushes ? flushed(x) : x; };
  if (name == "ex2") return lanewise([](float a) { return kEnds(std::exp2(kEnds(a))); });
  if (name == "rcp") return lanewise([](float a) { return kEnds(1 / kEnds(a)); });
  if (name == "rsqrt") return lanewise([](float a) { return 1 / std::sqrt(kEnds(a)); });
  return {};
}

/// A NaN loses, and -0 is less than +0.
template <typename T>
T least(T a, T b) {
  return std::isnan(b) || a < b || (a == b && std::signbit(a)) ? a : b;
}

/// Wide is what the standard functions take for T.
template <typename T, typename Wide>
Meaning real(Mnemonic& mnemonic) {
  const std::string_view name = mnemonic.name();
  if (name == "setp") return comparison<T>(mnemonic);
  if (name == "neg") return lanewise([](T a) -> T { return -a; });
  if (name == "abs") return lanewise([](T a) { return T(std::abs(Wide(a))); });
  if (name == "min") return lanewise([](T a, T b) { return T(least<Wide>(a, b)); });
  if (name == "max") return lanewise([](T a, T b) { return T(-least<Wide>(-a, -b)); });
  if (name == "copysign") {
    static constexpr Word kSign = Word{1} << (8 * sizeof(T) - 1);
    return lanewise([](Word sign, Word magnitude) { return (sign & kSign) | (magnitude & ~kSign); });
  }
  const bool isRounded = mnemonic.take("rn");
  if (name == "add") return lanewise([](T a, T b) -> T { return a + b; });
  if (name == "sub") return lanewise([](T a, T b) -> T { return a - b; });
  if (name == "mul") return lanewise([](T a, T b) -> T { return a * b; });
  if (!isRounded) return {};
  if (name == "fma") return lanewise([](T a, T b, T c) { return T(std::fma(Wide(a), Wide(b), Wide(c))); });
  if (name == "div") return lanewise([](T a, T b) -> T { return a / b; });
  if (name == "rcp") return lanewise([](T a) -> T { return 1 / a; });
  if (name == "sqrt") return lanewise([](T a) { return T(std::sqrt(Wide(a))); });
  return {};
}

}  // namespace

Meaning decodeArithmetic(Mnemonic& mnemonic, Instruction&) {
  const std::string_view name = mnemonic.name();
  const Type type = mnemonic.takeType();
  if (type.bits == 0 || type.kind == 'r') return {};
  if (name == "selp") return {select, 4};
  if (type.kind == 'p') {
    if (name == "and") return {connect<false>, 3};
    if (name == "or") return {connect<true>, 3};
    return name == "xor" || name == "not" ? wrapping(mnemonic) : Meaning();
  }
  if (type.kind == 'f') {
    if (type.bits == 16) return real<Half, double>(mnemonic);
    if (type.bits == 64) return real<double, double>(mnemonic);
    if (!mnemonic.take("approx")) return real<float, float>(mnemonic);
    return mnemonic.take("ftz") ? approximation<true>(name) : approximation<false>(name);
  }
  const bool isSigned = type.kind == 's';
  switch (type.bits) {
    case 16: return isSigned ? integer<int16_t>(mnemonic) : integer<uint16_t>(mnemonic);
    case 32: return isSigned ? integer<int32_t>(mnemonic) : integer<uint32_t>(mnemonic);
    case 64: return isSigned ? integer<int64_t>(mnemonic) : integer<uint64_t>(mnemonic);
    default: return {};
  }
}

}  // namespace standin
