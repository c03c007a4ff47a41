#include "vm/tensor.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>

namespace vmx {
namespace {

template <int64_t Width>
std::byte* gatherAxis(const TensorView& tensor, size_t axis, const std::byte* from, std::byte* to) {
  const int64_t size = tensor.shape[axis];
  const int64_t step = size > 1 ? tensor.strides[axis] * Width : Width;
  if (axis + 1 < tensor.shape.size()) {
    for (int64_t i = 0; i < size; ++i) to = gatherAxis<Width>(tensor, axis + 1, from + i * step, to);
    return to;
  }
  if (step == Width) return std::copy_n(from, size * Width, to);
  for (int64_t i = 0; i < size; ++i) std::memcpy(to + i * Width, from + i * step, Width);
  return to + size * Width;
}

}  // namespace

std::optional<int64_t> elementCount(std::span<const int64_t> shape) {
  int64_t count = 1;
  for (const int64_t size : shape) {
    if (size < 0 || size > kMaxElements) return std::nullopt;
    // Saturates, because a later size of 0 makes the tensor legal again.
    if (__builtin_mul_overflow(count, size, &count)) count = kMaxElements + 1;
  }
  return count <= kMaxElements ? std::optional(count) : std::nullopt;
}

std::string describeShape(std::span<const int64_t> shape) { return fmt::format("[{}]", fmt::join(shape, ", ")); }

bool isRowMajor(const TensorView& tensor) {
  if (tensor.strides == nullptr || elementCount(tensor.shape) == 0) return true;
  int64_t expected = 1;
  for (size_t axis = tensor.shape.size(); axis-- > 0;) {
    if (tensor.shape[axis] != 1 && tensor.strides[axis] != expected) return false;
    expected *= tensor.shape[axis];
  }
  return true;
}

std::span<const std::byte> extentOf(const TensorView& tensor) {
  const auto* first = static_cast<const std::byte*>(tensor.data);
  const int64_t width = bytesOf(tensor.dtype);
  if (isRowMajor(tensor)) return {first, static_cast<size_t>(elementCount(tensor.shape).value_or(0) * width)};
  const std::byte* last = first;
  for (size_t axis = 0; axis < tensor.shape.size(); ++axis) {
    const int64_t reach = (tensor.shape[axis] - 1) * tensor.strides[axis] * width;
    (reach < 0 ? first : last) += reach;
  }
  return {first, last + width};
}

void gather(const TensorView& tensor, std::byte* destination) {
  const auto* from = static_cast<const std::byte*>(tensor.data);
  switch (bytesOf(tensor.dtype)) {
    case 1: gatherAxis<1>(tensor, 0, from, destination); break;
    case 2: gatherAxis<2>(tensor, 0, from, destination); break;
    case 4: gatherAxis<4>(tensor, 0, from, destination); break;
    default: gatherAxis<8>(tensor, 0, from, destination); break;
  }
}

Strides stridesOf(std::span<const int64_t> shape, size_t axis, int64_t capacity) {
  Strides strides = {};
  uint64_t stride = 1;  // it wraps only in a tensor with no elements
  for (size_t k = shape.size(); k-- > 0; stride *= k == axis ? capacity : shape[k])
    strides[k] = static_cast<int64_t>(stride);
  return strides;
}

void copyElements(const TensorView& tensor, std::byte* to) {
  if (!isRowMajor(tensor)) return gather(tensor, to);
  std::ranges::copy(extentOf(tensor), to);
}

}  // namespace vmx
