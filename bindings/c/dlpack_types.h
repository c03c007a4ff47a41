#pragma once

#include <span>

#include "bindings/c/vmx.h"
#include "format/dtype.h"

namespace vmx::capi {

/// DType::None has 0 bits.
DLDataType toDlpack(DType dtype);
/// DType::None for a type that VMX lacks.
DType fromDlpack(DLDataType dtype);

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
