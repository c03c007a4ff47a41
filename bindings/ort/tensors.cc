#include "bindings/ort/value.h"

namespace vmx::ort {
namespace {

std::shared_ptr<Elements> inMemory(const OrtMemoryInfo* info, void* data, size_t bytes, std::span<const int64_t> shape,
                                   ONNXTensorElementDataType type) {
  auto tensor = std::make_shared<Elements>(type, shape, *info);
  require(!tensor->holdsStrings(), "strings cannot lie in the caller's memory; use CreateTensorAsOrtValue");
  if (bytes < tensor->bytes()) {
    throw Failure(ORT_INVALID_ARGUMENT,
                  "not enough space: expected " + std::to_string(tensor->bytes()) + ", got " + std::to_string(bytes));
  }
  tensor->useMemory(data);
  return tensor;
}

void* elementAt(Elements& tensor, std::span<const int64_t> index) {
  require(!tensor.holdsStrings() && index.size() == tensor.shape.size(),
          "TensorAt takes an index for each axis of a tensor of numbers");
  size_t offset = 0;
  for (size_t axis = 0; axis < index.size(); ++axis) {
    require(index[axis] >= 0 && index[axis] < tensor.shape[axis], "an index is out of range");
    offset = offset * tensor.shape[axis] + index[axis];
  }
  return static_cast<char*>(tensor.data()) + offset * (tensor.bytes() / tensor.count());
}

}  // namespace

void defineTensors(OrtApi& api) {
  using Type = ONNXTensorElementDataType;
  define(api.CreateTensorAsOrtValue,
         [](OrtAllocator* allocator, const int64_t* shape, size_t rank, Type type, OrtValue** out) {
           require(allocator != nullptr, "the allocator is null");
           auto tensor = std::make_shared<Elements>(type, std::span(shape, rank), *allocator->Info(allocator));
           tensor->allocateWith(allocator);
           *out = new OrtValue(tensor);
         });
  define(api.CreateTensorWithDataAsOrtValue,
         [](const OrtMemoryInfo* info, void* data, size_t bytes, const int64_t* shape, size_t rank, Type type,
            OrtValue** out) { *out = new OrtValue(inMemory(info, data, bytes, {shape, rank}, type)); });
  define(api.CreateTensorWithDataAndDeleterAsOrtValue,
         [](OrtAllocator* deleter, void* data, size_t bytes, const int64_t* shape, size_t rank, Type type,
            OrtValue** out) {
           *out = new OrtValue(inMemory(deleter->Info(deleter), data, bytes, {shape, rank}, type));
           (*out)->tensor().useMemory(
               data, std::shared_ptr<void>(data, [deleter](void* owned) { deleter->Free(deleter, owned); }));
         });
  define(api.IsTensor, [](const OrtValue* value, int* out) { *out = value->kind == ONNX_TYPE_TENSOR ? 1 : 0; });
  define(api.IsSparseTensor, [](const OrtValue*, int* out) { *out = 0; });
  define(api.HasValue, [](const OrtValue* value, int* out) { *out = value->kind != ONNX_TYPE_UNKNOWN ? 1 : 0; });
  define(api.GetValueType, [](const OrtValue* value, ONNXType* out) { *out = value->kind; });
  define(api.GetTypeInfo, [](const OrtValue* value, OrtTypeInfo** out) { *out = new OrtTypeInfo(value->type()); });
  define(api.GetTensorTypeAndShape, [](const OrtValue* value, OrtTensorTypeAndShapeInfo** out) {
    const Elements& tensor = value->tensor();
    *out = new OrtTensorTypeAndShapeInfo{tensor.type, tensor.shape};
  });
  define(api.GetTensorElementTypeAndShapeDataReference,
         [](const OrtValue* value, Type* type, const int64_t** shape, size_t* rank) {
           const Elements& tensor = value->tensor();
           *type = tensor.type;
           *shape = tensor.shape.empty() ? nullptr : tensor.shape.data();
           *rank = tensor.shape.size();
         });
  define(api.GetTensorMutableData, [](OrtValue* value, void** out) { *out = value->tensor().data(); });
  define(api.GetTensorData, [](const OrtValue* value, const void** out) { *out = value->tensor().data(); });
  define(api.GetTensorSizeInBytes, [](const OrtValue* value, size_t* out) {
    require(!value->tensor().holdsStrings(), "strings have no size in bytes");
    *out = value->tensor().bytes();
  });
  define(api.GetTensorMemoryInfo,
         [](const OrtValue* value, const OrtMemoryInfo** out) { *out = &value->tensor().memory; });
  define(api.TensorAt, [](OrtValue* value, const int64_t* index, size_t rank, void** out) {
    *out = elementAt(value->tensor(), {index, rank});
  });
  deleteWith(api.ReleaseValue);
}

}  // namespace vmx::ort
