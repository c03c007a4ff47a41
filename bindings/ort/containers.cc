// Sequences and maps. What goes into one or comes out is a copy, so the caller may release it at once.

#include "bindings/ort/value.h"

namespace vmx::ort {
namespace {

OrtValue deepCopy(const OrtValue& value, OrtAllocator* allocator) {
  OrtValue copy = value;
  for (OrtValue& item : copy.items) item = deepCopy(item, defaultAllocator());
  if (value.kind != ONNX_TYPE_TENSOR) return copy;
  require(allocator != nullptr, "the allocator is null");
  copy.elements = std::make_shared<Elements>(value.tensor().type, value.tensor().shape, *allocator->Info(allocator));
  copy.tensor().allocateWith(allocator);
  copy.tensor().copyFrom(value.tensor());
  return copy;
}

const std::vector<OrtValue>& itemsOf(const OrtValue* value) {
  require(value->kind == ONNX_TYPE_SEQUENCE || value->kind == ONNX_TYPE_MAP, "the value is no sequence or map");
  return value->items;
}

}  // namespace

void defineContainers(OrtApi& api) {
  define(api.CreateValue, [](const OrtValue* const* parts, size_t count, ONNXType kind, OrtValue** out) {
    require(kind == ONNX_TYPE_SEQUENCE || kind == ONNX_TYPE_MAP, "CreateValue makes only sequences and maps");
    std::vector<OrtValue> items;
    for (const OrtValue* part : std::span(parts, count)) items.push_back(deepCopy(*part, defaultAllocator()));
    if (kind == ONNX_TYPE_MAP) {
      require(count == 2 && items[0].tensor().shape.size() == 1 && items[0].tensor().shape == items[1].tensor().shape,
              "a map needs a vector of keys and one of as many values");
    }
    *out = new OrtValue(kind, std::move(items));
  });
  define(api.GetValueCount, [](const OrtValue* value, size_t* out) { *out = itemsOf(value).size(); });
  define(api.GetValue, [](const OrtValue* value, int index, OrtAllocator* allocator, OrtValue** out) {
    *out = new OrtValue(deepCopy(itemsOf(value).at(index), allocator));
  });
}

}  // namespace vmx::ort
