#include "bindings/c/dlpack_types.h"

#include <array>

#include "format/limits.h"

namespace vmx::capi {
namespace {

static_assert(kMaxRank == VMX_MAX_RANK);

// Headers older than DLPack 1.1 have no names for the codes from 6 on.
constexpr uint8_t codeOf(DType dtype) {
  switch (dtype) {
    case DType::BF16: return kDLBfloat;
    case DType::Bool: return 6;
    case DType::F8E4M3FN: return 10;
    case DType::F8E4M3FNUZ: return 11;
    case DType::F8E5M2: return 12;
    case DType::F8E5M2FNUZ: return 13;
    case DType::F8E8M0: return 14;
    case DType::F6E2M3: return 15;
    case DType::F6E3M2: return 16;
    case DType::F4E2M1: return 17;
    default: return isFloat(dtype) ? kDLFloat : isUnsigned(dtype) ? kDLUInt : kDLInt;
  }
}

constexpr auto kDlpackTypes = [] {
  std::array<DLDataType, kDTypes.size()> types = {};
  for (size_t number = 0; number < types.size(); ++number) {
    const auto dtype = static_cast<DType>(number);
    if (bitsOf(dtype) != 0) types[number] = {codeOf(dtype), static_cast<uint8_t>(bitsOf(dtype)), 1};
  }
  return types;
}();

}  // namespace

DLDataType toDlpack(DType dtype) { return kDlpackTypes[static_cast<size_t>(dtype)]; }

DType fromDlpack(DLDataType dtype) {
  for (size_t number = 0; number < kDlpackTypes.size(); ++number) {
    const DLDataType known = kDlpackTypes[number];
    if (known.code == dtype.code && known.bits == dtype.bits && known.lanes == dtype.lanes) {
      return static_cast<DType>(number);
    }
  }
  return DType::None;
}

}  // namespace vmx::capi

const char* vmx_dtype_name(DLDataType dtype) { return vmx::nameOf(vmx::capi::fromDlpack(dtype)).data(); }

DLDataType vmx_dtype_from_name(const char* name) {
  for (size_t number = 0; name != nullptr && number < vmx::kDTypes.size(); ++number) {
    if (vmx::kDTypes[number].name == name) return vmx::capi::kDlpackTypes[number];
  }
  return {};
}
