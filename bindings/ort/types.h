#pragma once

#include <memory>
#include <string>
#include <vector>

#include "bindings/c/vmx.h"
#include "bindings/ort/table.h"

struct OrtTensorTypeAndShapeInfo {
  ONNXTensorElementDataType type = ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT;
  std::vector<int64_t> shape;
  std::vector<std::string> names;
  bool hasShape = true;
};

/// It is its own OrtMapTypeInfo, OrtSequenceTypeInfo and OrtOptionalTypeInfo.
struct OrtTypeInfo {
  ONNXType kind = ONNX_TYPE_UNKNOWN;
  /// Of a tensor, or of a map's keys.
  OrtTensorTypeAndShapeInfo tensor;
  std::shared_ptr<const OrtTypeInfo> held;
};

namespace vmx::ort {

ONNXTensorElementDataType elementTypeOf(DLDataType dtype);
/// Fails for a type that VMX lacks, or lays out in another way.
DLDataType dtypeFor(ONNXTensorElementDataType type);
OrtTypeInfo typeOf(const vmx_value_info& value);
OrtTypeInfo holding(ONNXType kind, OrtTypeInfo held);

}  // namespace vmx::ort
