#pragma once

#include <cstdint>

#include "format/dtype.h"
#include "format/error.h"

// The encodings of the floats of 16 bits and fewer, except float8_e8m0, which is an exponent alone.
namespace vmx {

/// Which codes are not numbers.
enum class Specials : uint8_t { Ieee, LastIsNan, NegativeZeroIsNan, None };

struct NarrowFormat {
  int fractionBits;
  int bias;
  Specials specials;
  double largest;
};

inline NarrowFormat narrowFormatOf(DType dtype) {
  switch (dtype) {
    case DType::F16: return {10, 15, Specials::Ieee, 65504};
    case DType::BF16: return {7, 127, Specials::Ieee, 0x1.fep127};
    case DType::F8E4M3FN: return {3, 7, Specials::LastIsNan, 448};
    case DType::F8E4M3FNUZ: return {3, 8, Specials::NegativeZeroIsNan, 240};
    case DType::F8E5M2: return {2, 15, Specials::Ieee, 57344};
    case DType::F8E5M2FNUZ: return {2, 16, Specials::NegativeZeroIsNan, 57344};
    case DType::F6E2M3: return {3, 1, Specials::None, 7.5};
    case DType::F6E3M2: return {2, 3, Specials::None, 28};
    case DType::F4E2M1: return {1, 1, Specials::None, 6};
    default: throw InternalError("{} is no narrow float with a sign", nameOf(dtype));
  }
}

}  // namespace vmx
