#pragma once

#include <span>

#include "bindings/c/vmx.h"
#include "format/dtype.h"
#include "vm/tensor.h"

namespace vmx::capi {

/// DType::None has 0 bits.
DLDataType toDlpack(DType dtype);
/// DType::None for a type that VMX lacks.
DType fromDlpack(DLDataType dtype);

inline constexpr DLDataType kStringType = {kDLOpaqueHandle, 8 * sizeof(vmx_string), 1};
inline bool isString(DLDataType dtype) { return dtype.code == kStringType.code && dtype.bits == kStringType.bits; }

/// An input of a program on `device`. Fails if that cannot reach it.
TensorView viewOf(const DLTensor& tensor, DLDevice device, const char* name);
/// Fails unless it is a whole tensor of a known type.
size_t checkedBytesOf(const TensorView& tensor, const char* name);
/// For such a tensor on the host.
void copyInOrder(const TensorView& tensor, std::byte* destination);
/// It points into the output.
DLTensor tensorOf(const Output& output, DLDevice device);
std::string describeDevice(DLDevice device);

/// A row-major tensor, which points into `shape`.
inline DLTensor makeTensor(DType dtype, std::span<const int64_t> shape, const void* data,
                           DLDevice device = {kDLCPU, 0}) {
  return {.data = const_cast<void*>(data),
          .device = device,
          .ndim = static_cast<int>(shape.size()),
          .dtype = toDlpack(dtype),
          .shape = const_cast<int64_t*>(shape.data())};
}

}  // namespace vmx::capi
