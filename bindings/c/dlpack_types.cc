#include "bindings/c/dlpack_types.h"

#include <algorithm>
#include <array>

#include "format/error.h"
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

std::string describeDevice(DLDevice device) {
  if (device.device_type == kDLCPU) return "the CPU";
  if (device.device_type == kDLCUDA) return fmt::format("cuda:{}", device.device_id);
  return fmt::format("DLPack device type {}", static_cast<int>(device.device_type));
}

TensorView viewOf(const DLTensor& tensor, DLDevice device, const char* name) {
  const DLDeviceType type = tensor.device.device_type;
  const bool isOnDevice = type != kDLCPU && type != kDLCUDAHost;
  if (isOnDevice) {
    const bool isInReach = type == kDLCUDAManaged || (type == kDLCUDA && tensor.device.device_id == device.device_id);
    if (device.device_type != kDLCUDA || !isInReach) {
      throw UserError(ErrorKind::InvalidArgument, "input '{}' is on {}, but the model runs on {}", name,
                      describeDevice(tensor.device), describeDevice(device));
    }
  }
  if (tensor.ndim < 0 || (tensor.ndim > 0 && tensor.shape == nullptr)) {
    throw UserError(ErrorKind::InvalidArgument, "input '{}' has a negative rank or no shape", name);
  }
  return {.dtype = fromDlpack(tensor.dtype),
          .shape = {tensor.shape, static_cast<size_t>(tensor.ndim)},
          .data = tensor.data == nullptr ? nullptr : static_cast<const std::byte*>(tensor.data) + tensor.byte_offset,
          .strides = tensor.strides,
          .isOnDevice = isOnDevice};
}

size_t checkedBytesOf(const TensorView& tensor, const char* name) {
  const std::optional<int64_t> count = elementCount(tensor.shape);
  if (tensor.dtype == DType::None || !count || tensor.shape.size() > kMaxRank ||
      (tensor.data == nullptr && count != 0)) {
    throw UserError(ErrorKind::InvalidArgument, "'{}' has an unknown type, no data, or the impossible shape {}", name,
                    describeShape(tensor.shape));
  }
  return *count * bytesOf(tensor.dtype);
}

void copyInOrder(const TensorView& tensor, std::byte* destination) {
  const int64_t bytes = elementCount(tensor.shape).value_or(0) * bytesOf(tensor.dtype);
  if (bytes > 0 && !isRowMajor(tensor)) return gather(tensor, destination);
  std::copy_n(static_cast<const std::byte*>(tensor.data), bytes, destination);
}

DLTensor tensorOf(const Output& output, DLDevice device) {
  DLTensor tensor =
      makeTensor(output.dtype, output.shape(), output.data, output.isOnDevice ? device : DLDevice{kDLCPU, 0});
  if (output.strides) tensor.strides = const_cast<int64_t*>(output.strides->data());
  return tensor;
}

}  // namespace vmx::capi

const char* vmx_dtype_name(DLDataType dtype) {
  return vmx::capi::isString(dtype) ? "string" : vmx::nameOf(vmx::capi::fromDlpack(dtype)).data();
}

DLDataType vmx_dtype_from_name(const char* name) {
  if (name != nullptr && std::string_view(name) == "string") return vmx::capi::kStringType;
  for (size_t number = 0; name != nullptr && number < vmx::kDTypes.size(); ++number) {
    if (vmx::kDTypes[number].name == name) return vmx::capi::kDlpackTypes[number];
  }
  return {};
}
