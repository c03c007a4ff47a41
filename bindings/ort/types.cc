#include "bindings/ort/types.h"

#include <algorithm>
#include <array>
#include <span>
#include <string_view>

namespace vmx::ort {
namespace {

/// By ONNX's numbers, as far as an element takes whole bytes.
constexpr auto kTypeNames = std::to_array<const char*>(
    {"",      "float32", "uint8",    "int8",          "uint16",          "int16",       "int32",
     "int64", "string",  "bool",     "float16",       "float64",         "uint32",      "uint64",
     "",      "",        "bfloat16", "float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz"});

template <typename Part>
void castTo(ONNXType kind, const OrtTypeInfo* type, const Part** out) {
  *out = type->kind == kind ? reinterpret_cast<const Part*>(type) : nullptr;
}

const OrtTypeInfo& wholeOf(const void* part) { return *static_cast<const OrtTypeInfo*>(part); }

size_t countOf(const OrtTensorTypeAndShapeInfo& info) {
  size_t count = 1;
  for (const int64_t size : info.shape) count *= static_cast<size_t>(size);
  return std::ranges::any_of(info.shape, [](int64_t size) { return size < 0; }) ? SIZE_MAX : count;
}

void defineShapes(OrtApi& api) {
  using Info = OrtTensorTypeAndShapeInfo;
  define(api.CreateTensorTypeAndShapeInfo, [](Info** out) { *out = new Info; });
  define(api.SetTensorElementType, [](Info* info, ONNXTensorElementDataType type) { info->type = type; });
  define(api.SetDimensions,
         [](Info* info, const int64_t* sizes, size_t count) { info->shape.assign(sizes, sizes + count); });
  define(api.SetSymbolicDimensions,
         [](Info* info, const char** names, size_t count) { info->names.assign(names, names + count); });
  define(api.GetTensorElementType, [](const Info* info, ONNXTensorElementDataType* out) { *out = info->type; });
  define(api.GetDimensionsCount, [](const Info* info, size_t* out) { *out = info->shape.size(); });
  define(api.GetDimensions, [](const Info* info, int64_t* sizes, size_t count) {
    std::copy_n(info->shape.begin(), std::min(count, info->shape.size()), sizes);
  });
  define(api.GetSymbolicDimensions, [](const Info* info, const char** names, size_t count) {
    for (size_t i = 0; i < std::min(count, info->shape.size()); ++i)
      names[i] = i < info->names.size() ? info->names[i].c_str() : "";
  });
  define(api.GetTensorShapeElementCount, [](const Info* info, size_t* out) { *out = countOf(*info); });
  define(api.TensorTypeAndShape_HasShape, [](const Info* info) { return info->hasShape; });
}

}  // namespace

ONNXTensorElementDataType elementTypeOf(DLDataType dtype) {
  const auto* found = std::ranges::find(kTypeNames, std::string_view(vmx_dtype_name(dtype)));
  return static_cast<ONNXTensorElementDataType>(found == kTypeNames.end() ? 0 : found - kTypeNames.begin());
}

DLDataType dtypeFor(ONNXTensorElementDataType type) {
  const auto number = static_cast<size_t>(type);
  if (number >= kTypeNames.size() || *kTypeNames[number] == '\0') {
    throw Failure(ORT_NOT_IMPLEMENTED,
                  "VMX takes no tensors of complex numbers, or of elements narrower than a byte, through this API");
  }
  return vmx_dtype_from_name(kTypeNames[number]);
}

OrtTypeInfo holding(ONNXType kind, OrtTypeInfo held) {
  return {kind, {}, std::make_shared<const OrtTypeInfo>(std::move(held))};
}

OrtTypeInfo typeOf(const vmx_value_info& value) {
  OrtTypeInfo type = {ONNX_TYPE_TENSOR, {.type = elementTypeOf(value.dtype), .hasShape = value.has_shape}};
  for (const vmx_dim& dim : std::span(value.dims, value.rank)) {
    type.tensor.shape.push_back(dim.size);
    type.tensor.names.emplace_back(dim.size < 0 ? dim.name : "");
  }
  if (value.kind == VMX_VALUE_MAP || value.kind == VMX_VALUE_MAPS) {
    type = holding(ONNX_TYPE_MAP, type);
    type.tensor.type = elementTypeOf(value.key_dtype);
  }
  if (value.kind == VMX_VALUE_SEQUENCE || value.kind == VMX_VALUE_MAPS) type = holding(ONNX_TYPE_SEQUENCE, type);
  return value.is_optional ? holding(ONNX_TYPE_OPTIONAL, type) : type;
}

void defineTypes(OrtApi& api) {
  defineShapes(api);
  define(api.GetOnnxTypeFromTypeInfo, [](const OrtTypeInfo* type, ONNXType* out) { *out = type->kind; });
  define(api.GetDenotationFromTypeInfo, [](const OrtTypeInfo*, const char** text, size_t* length) {
    *text = "";
    *length = 0;
  });
  define(api.CastTypeInfoToTensorInfo, [](const OrtTypeInfo* type, const OrtTensorTypeAndShapeInfo** out) {
    *out = type->kind == ONNX_TYPE_TENSOR ? &type->tensor : nullptr;
  });
  define(api.CastTypeInfoToMapTypeInfo, [](const OrtTypeInfo* type, auto** out) { castTo(ONNX_TYPE_MAP, type, out); });
  define(api.CastTypeInfoToSequenceTypeInfo,
         [](const OrtTypeInfo* type, auto** out) { castTo(ONNX_TYPE_SEQUENCE, type, out); });
  define(api.CastTypeInfoToOptionalTypeInfo,
         [](const OrtTypeInfo* type, auto** out) { castTo(ONNX_TYPE_OPTIONAL, type, out); });
  define(api.GetMapKeyType,
         [](const OrtMapTypeInfo* map, ONNXTensorElementDataType* out) { *out = wholeOf(map).tensor.type; });
  const auto copyHeld = [](const void* part, OrtTypeInfo** out) { *out = new OrtTypeInfo(*wholeOf(part).held); };
  define(api.GetMapValueType, copyHeld);
  define(api.GetSequenceElementType, copyHeld);
  define(api.GetOptionalContainedTypeInfo, copyHeld);
  deleteWith(api.ReleaseTypeInfo, api.ReleaseTensorTypeAndShapeInfo);
  accept(api.ReleaseMapTypeInfo, api.ReleaseSequenceTypeInfo);  // nothing gives one away
}

}  // namespace vmx::ort
