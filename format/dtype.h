#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace vmx {

/// Element types, numbered as in ONNX. A type narrower than a byte takes a whole byte, with its bits at the low end
/// and zeros above them.
enum class DType : uint8_t {
  None = 0,
  F32 = 1,
  U8 = 2,
  I8 = 3,
  U16 = 4,
  I16 = 5,
  I32 = 6,
  I64 = 7,
  Bool = 9,
  F16 = 10,
  F64 = 11,
  U32 = 12,
  U64 = 13,
  BF16 = 16,
  F8E4M3FN = 17,
  F8E4M3FNUZ = 18,
  F8E5M2 = 19,
  F8E5M2FNUZ = 20,
  U4 = 21,
  I4 = 22,
  F4E2M1 = 23,
  F8E8M0 = 24,
  U2 = 25,
  I2 = 26,
  F6E2M3 = 27,
  F6E3M2 = 28,
};

enum class DTypeClass : uint8_t { None, Bool, Signed, Unsigned, Float };

struct DTypeInfo {
  std::string_view name;  // as NumPy and ml_dtypes spell it
  DTypeClass kind = DTypeClass::None;
  int bits = 0;
};

inline constexpr std::array<DTypeInfo, 29> kDTypes = {{
    {},
    {"float32", DTypeClass::Float, 32},
    {"uint8", DTypeClass::Unsigned, 8},
    {"int8", DTypeClass::Signed, 8},
    {"uint16", DTypeClass::Unsigned, 16},
    {"int16", DTypeClass::Signed, 16},
    {"int32", DTypeClass::Signed, 32},
    {"int64", DTypeClass::Signed, 64},
    {},  // string
    {"bool", DTypeClass::Bool, 8},
    {"float16", DTypeClass::Float, 16},
    {"float64", DTypeClass::Float, 64},
    {"uint32", DTypeClass::Unsigned, 32},
    {"uint64", DTypeClass::Unsigned, 64},
    {},  // complex64
    {},  // complex128
    {"bfloat16", DTypeClass::Float, 16},
    {"float8_e4m3fn", DTypeClass::Float, 8},
    {"float8_e4m3fnuz", DTypeClass::Float, 8},
    {"float8_e5m2", DTypeClass::Float, 8},
    {"float8_e5m2fnuz", DTypeClass::Float, 8},
    {"uint4", DTypeClass::Unsigned, 4},
    {"int4", DTypeClass::Signed, 4},
    {"float4_e2m1fn", DTypeClass::Float, 4},
    {"float8_e8m0fnu", DTypeClass::Float, 8},
    {"uint2", DTypeClass::Unsigned, 2},
    {"int2", DTypeClass::Signed, 2},
    {"float6_e2m3fn", DTypeClass::Float, 6},
    {"float6_e3m2fn", DTypeClass::Float, 6},
}};

constexpr bool isDType(int64_t number) {
  return number > 0 && number < static_cast<int64_t>(kDTypes.size()) && kDTypes[number].bits != 0;
}

constexpr const DTypeInfo& infoOf(DType dtype) { return kDTypes[static_cast<int>(dtype)]; }
constexpr std::string_view nameOf(DType dtype) { return infoOf(dtype).name; }
constexpr int bitsOf(DType dtype) { return infoOf(dtype).bits; }
constexpr int bytesOf(DType dtype) { return (bitsOf(dtype) + 7) / 8; }
constexpr bool isFloat(DType dtype) { return infoOf(dtype).kind == DTypeClass::Float; }
constexpr bool isSigned(DType dtype) { return infoOf(dtype).kind == DTypeClass::Signed; }
constexpr bool isUnsigned(DType dtype) { return infoOf(dtype).kind == DTypeClass::Unsigned; }
constexpr bool isInteger(DType dtype) { return isSigned(dtype) || isUnsigned(dtype); }

}  // namespace vmx
