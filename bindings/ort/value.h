#pragma once

#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "bindings/c/vmx.hpp"
#include "bindings/ort/memory.h"
#include "bindings/ort/types.h"

namespace vmx::ort {

/// The tensor in an OrtValue.
class Elements {
 public:
  /// Without memory yet. Strings start empty.
  Elements(ONNXTensorElementDataType elementType, std::span<const int64_t> sizes, OrtMemoryInfo place = {});
  /// An output of a run, which `owner` holds.
  Elements(const DLTensor& tensor, const Value& owner);

  size_t count() const { return count_; }
  size_t bytes() const { return count_ * (dtype_.bits / 8); }
  bool holdsStrings() const { return type == ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING; }
  void useMemory(void* data, std::shared_ptr<const void> owner = nullptr);
  void allocateWith(OrtAllocator* allocator);

  /// In row-major order. A cache that has grown in place is copied for that, so it stays quick only while nobody asks.
  void* data();
  /// As an input of a run. `views` is where strings are described.
  DLTensor describe(std::vector<vmx_string>& views) const;
  /// Fails unless the source has the same type and shape.
  void copyFrom(const Elements& source);

  const ONNXTensorElementDataType type;
  const std::vector<int64_t> shape;
  const OrtMemoryInfo memory;
  std::vector<std::string> strings;

 private:
  void copyTo(void* destination, const OrtMemoryInfo& place) const;

  DLDataType dtype_;
  size_t count_ = 1;
  mutable std::recursive_mutex mutex_;
  void* data_ = nullptr;
  int64_t* strides_ = nullptr;
  std::vector<std::shared_ptr<const void>> owners_;
};

}  // namespace vmx::ort

/// Copies share their tensors. A missing optional is of no kind.
struct OrtValue {
  OrtValue() = default;
  explicit OrtValue(std::shared_ptr<vmx::ort::Elements> tensor) : kind(ONNX_TYPE_TENSOR), elements(std::move(tensor)) {}
  OrtValue(ONNXType container, std::vector<OrtValue> held) : kind(container), items(std::move(held)) {}
  /// An output of a run.
  explicit OrtValue(const vmx::Value& output);

  /// Fails unless it is one.
  vmx::ort::Elements& tensor() const;
  OrtTypeInfo type() const;

  ONNXType kind = ONNX_TYPE_UNKNOWN;
  std::shared_ptr<vmx::ort::Elements> elements;
  /// A sequence's, or a map's keys and values.
  std::vector<OrtValue> items;
};
