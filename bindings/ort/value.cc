#include "bindings/ort/value.h"

#include <algorithm>
#include <cstring>

namespace vmx::ort {
namespace {

OrtMemoryInfo placeOf(DLDevice device) {
  return device.device_type == kDLCUDA ? OrtMemoryInfo{.name = "Cuda", .id = device.device_id} : OrtMemoryInfo();
}

/// From `axis` on. Returns the end of what it wrote.
char* gather(const DLTensor& tensor, int axis, const char* from, char* to) {
  const size_t width = tensor.dtype.bits / 8;
  if (axis == tensor.ndim) return std::copy_n(from, width, to);
  if (axis + 1 == tensor.ndim && tensor.strides[axis] == 1) return std::copy_n(from, tensor.shape[axis] * width, to);
  for (int64_t i = 0; i < tensor.shape[axis]; ++i)
    to = gather(tensor, axis + 1, from + i * tensor.strides[axis] * width, to);
  return to;
}

}  // namespace

Elements::Elements(ONNXTensorElementDataType elementType, std::span<const int64_t> sizes, OrtMemoryInfo place)
    : type(elementType), shape(sizes.begin(), sizes.end()), memory(std::move(place)), dtype_(dtypeFor(type)) {
  constexpr size_t kMostElements = size_t{1} << 48;
  for (const int64_t size : shape) {
    require(size >= 0, "a tensor cannot have a negative size");
    require(!__builtin_mul_overflow(count_, size, &count_) && count_ <= kMostElements,
            "a tensor has too many elements");
  }
  if (holdsStrings()) strings.resize(count_);
}

Elements::Elements(const DLTensor& tensor, const Value& owner)
    : Elements(elementTypeOf(tensor.dtype), std::span(tensor.shape, tensor.ndim), placeOf(tensor.device)) {
  for (size_t i = 0; i < strings.size(); ++i) {
    const vmx_string& text = static_cast<const vmx_string*>(tensor.data)[i];
    strings[i].assign(text.data, text.size);
  }
  if (holdsStrings()) return;
  useMemory(tensor.data, std::make_shared<Value>(owner));
  strides_ = tensor.strides;
}

void Elements::useMemory(void* data, std::shared_ptr<const void> owner) {
  if (owner != nullptr) owners_.push_back(std::move(owner));  // a run may still be reading an earlier one's
  data_ = data;
  strides_ = nullptr;
}

void Elements::allocateWith(OrtAllocator* allocator) {
  if (holdsStrings()) return;
  const std::shared_ptr<void> block(allocate(allocator, bytes()),
                                    [allocator](void* data) { allocator->Free(allocator, data); });
  useMemory(block.get(), block);
}

void* Elements::data() {
  if (holdsStrings()) return strings.data();
  const std::scoped_lock lock(mutex_);
  if (strides_ == nullptr) return data_;
  std::shared_ptr<void> copy;
  if (memory.isOnDevice()) {
    std::vector<vmx_string> none;
    const DLTensor like = describe(none);
    DLManagedTensor* made = nullptr;
    check(vmx_cuda_allocate(&like, &made));
    copy = {std::make_shared<Tensor>(made), made->dl_tensor.data};
  } else {
    copy = {allocate(defaultAllocator(), bytes()), std::free};
  }
  copyTo(copy.get(), memory);
  useMemory(copy.get(), copy);
  return data_;
}

DLTensor Elements::describe(std::vector<vmx_string>& views) const {
  for (const std::string& text : strings) views.push_back({text.data(), text.size()});
  const std::scoped_lock lock(mutex_);
  return {.data = holdsStrings() ? views.data() : data_,
          .device = memory.device(),
          .ndim = static_cast<int>(shape.size()),
          .dtype = dtype_,
          .shape = const_cast<int64_t*>(shape.data()),
          .strides = strides_};
}

void Elements::copyFrom(const Elements& source) {
  require(source.type == type && source.shape == shape,
          "an output has another type or shape than the value that is given for it");
  if (holdsStrings()) {
    strings = source.strings;
  } else {
    source.copyTo(data(), memory);
  }
}

void Elements::copyTo(void* destination, const OrtMemoryInfo& place) const {
  if (count_ == 0) return;
  std::vector<vmx_string> none;
  const DLTensor tensor = describe(none);
  if (place.isOnDevice()) {
    check(vmx_cuda_store(&tensor, nullptr, place.id, destination));
  } else if (memory.isOnDevice()) {
    check(vmx_cuda_fetch(&tensor, nullptr, destination));
  } else if (tensor.strides != nullptr) {
    gather(tensor, 0, static_cast<const char*>(tensor.data), static_cast<char*>(destination));
  } else {
    std::memmove(destination, tensor.data, bytes());
  }
}

}  // namespace vmx::ort

using vmx::ort::Elements;

OrtValue::OrtValue(const vmx::Value& output) {
  auto part = [&](const DLTensor& tensor) { return OrtValue(std::make_shared<Elements>(tensor, output)); };
  if (output.kind() == VMX_VALUE_TENSOR) {
    *this = part(output[0]);
  } else if (output.kind() == VMX_VALUE_MAPS) {
    kind = ONNX_TYPE_SEQUENCE;
    const OrtValue keys = part(output[0]);
    DLTensor row = {.data = output[1].data,
                    .device = output[1].device,
                    .ndim = 1,
                    .dtype = output[1].dtype,
                    .shape = output[1].shape + 1};
    for (int64_t i = 0; i < output[1].shape[0]; ++i, row.data = static_cast<float*>(row.data) + row.shape[0]) {
      items.emplace_back(ONNX_TYPE_MAP, std::vector{keys, part(row)});
    }
  } else if (output.kind() != VMX_VALUE_NONE) {
    kind = output.kind() == VMX_VALUE_MAP ? ONNX_TYPE_MAP : ONNX_TYPE_SEQUENCE;
    for (size_t i = 0; i < output.size(); ++i) items.push_back(part(output[i]));
  }
}

Elements& OrtValue::tensor() const {
  vmx::ort::require(kind == ONNX_TYPE_TENSOR, "the value is no tensor");
  return *elements;
}

OrtTypeInfo OrtValue::type() const {
  if (kind == ONNX_TYPE_TENSOR) return {kind, {elements->type, elements->shape}};
  if (kind == ONNX_TYPE_UNKNOWN) return {};
  OrtTypeInfo type = vmx::ort::holding(kind, items.empty() ? OrtTypeInfo{ONNX_TYPE_TENSOR} : items.back().type());
  if (kind == ONNX_TYPE_MAP) type.tensor.type = items[0].tensor().type;
  return type;
}
