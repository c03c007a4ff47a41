#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "format/dtype.h"
#include "format/limits.h"
#include "vm/output_memory.h"

namespace vmx {

/// A tensor that belongs to someone else.
struct TensorView {
  DType dtype = DType::None;
  std::span<const int64_t> shape;
  const void* data = nullptr;
  const int64_t* strides = nullptr;  // in elements, one for each axis; null for row-major order
  bool isOnDevice = false;           // the program's CUDA device
};

/// A result of a run, in row-major order unless it has strides.
struct Output {
  /// Set by a caller who wants the elements in its own memory, which must not overlap an input.
  std::span<std::byte> buffer;
  /// Set by a caller who wants them to stay on the program's CUDA device, where `buffer` then lies too.
  bool isOnDevice = false;

  DType dtype = DType::None;
  size_t rank = 0;
  std::array<int64_t, kMaxRank> sizes = {};
  std::byte* data = nullptr;  // in `buffer` or in `memory`; null after a dry run
  size_t bytes = 0;
  /// In elements. Only a cache that shares its memory with other outputs has them, and it must not be written to.
  std::optional<std::array<int64_t, kMaxRank>> strides;
  OutputMemory memory;

  std::span<const int64_t> shape() const { return {sizes.data(), rank}; }

  /// Drops the result, and keeps what the caller has set.
  void clear() {
    dtype = DType::None;
    rank = bytes = 0;
    data = nullptr;
    strides.reset();
    if (memory.data() != nullptr) memory = {};
  }
};

/// Nothing if a size is negative, or if a size or their product exceeds kMaxElements.
std::optional<int64_t> elementCount(std::span<const int64_t> shape);

/// Such as "[2, 3]".
std::string describeShape(std::span<const int64_t> shape);

bool isRowMajor(const TensorView& tensor);

/// From the lowest to the highest address of the elements.
std::span<const std::byte> extentOf(const TensorView& tensor);

/// Copies the elements of a tensor with strides into row-major order.
void gather(const TensorView& tensor, std::byte* destination);

/// Like gather, for a tensor that may lie in that order already.
void copyElements(const TensorView& tensor, std::byte* to);

using Strides = std::array<int64_t, kMaxRank>;
/// In elements, for row-major memory. Its length along `axis`, if it has that, is `capacity`.
Strides stridesOf(std::span<const int64_t> shape, size_t axis = kMaxRank, int64_t capacity = 0);

}  // namespace vmx
