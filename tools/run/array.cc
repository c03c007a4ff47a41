#include "tools/run/array.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <functional>
#include <limits>

#include "format/error.h"
#include "format/limits.h"
#include "tools/run/small_float.h"

namespace vmx::tools {

DType dtypeFrom(DLDataType dtype) {
  const auto* found = std::ranges::find(kDTypes, std::string_view(vmx_dtype_name(dtype)), &DTypeInfo::name);
  return static_cast<DType>(found - kDTypes.begin());
}

Array Array::copyOf(const DLTensor& tensor) {
  Array array{dtypeFrom(tensor.dtype), {tensor.shape, tensor.shape + tensor.ndim}};
  const auto* data = static_cast<const std::byte*>(tensor.data);
  if (data == nullptr) return array;
  // Only a cache has strides, and its rows lie together up to the axis along which it grows.
  const std::function<void(int, const std::byte*)> append = [&](int axis, const std::byte* from) {
    int64_t count = 1;
    int first = tensor.ndim;
    for (; first > axis && (tensor.strides == nullptr || tensor.strides[first - 1] == count); --first) {
      count *= tensor.shape[first - 1];
    }
    if (first == axis) {
      array.bytes.insert(array.bytes.end(), from, from + count * bytesOf(array.dtype));
      return;
    }
    for (int64_t i = 0; i < tensor.shape[axis]; ++i) {
      append(axis + 1, from + i * tensor.strides[axis] * bytesOf(array.dtype));
    }
  };
  array.bytes.reserve(array.count() * bytesOf(array.dtype));
  append(0, data);
  return array;
}

size_t Array::count() const {
  if (std::ranges::count(shape, 0) != 0) return 0;
  int64_t total = 1;
  for (const int64_t size : shape) {
    if (__builtin_mul_overflow(total, size, &total) || total > kMaxElements) {
      throw UserError(ErrorKind::InvalidArgument, "{} has more than {} elements", describe(), kMaxElements);
    }
  }
  return total;
}

Number Array::get(size_t index) const {
  uint64_t bits = 0;
  std::memcpy(&bits, &bytes[index * bytesOf(dtype)], bytesOf(dtype));
  if (dtype == DType::F32) return std::bit_cast<float>(static_cast<uint32_t>(bits));
  if (dtype == DType::F64) return std::bit_cast<double>(bits);
  if (isFloat(dtype)) return decodeSmallFloat(dtype, bits);
  const int unused = 64 - bitsOf(dtype);
  return isSigned(dtype) ? static_cast<Number>(static_cast<int64_t>(bits << unused) >> unused) : bits;
}

bool Array::set(size_t index, Number value) {
  uint64_t bits = 0;
  if (dtype == DType::F32) {
    bits = std::bit_cast<uint32_t>(static_cast<float>(value));
  } else if (dtype == DType::F64) {
    bits = std::bit_cast<uint64_t>(static_cast<double>(value));
  } else if (isFloat(dtype)) {
    const std::optional<uint32_t> code = encodeSmallFloat(dtype, static_cast<double>(value));
    if (!code) return false;
    bits = *code;
  } else {
    const int width = dtype == DType::Bool ? 1 : bitsOf(dtype);
    const Number range = std::ldexp(Number{1}, width);
    const Number lowest = isSigned(dtype) ? -range / 2 : 0;
    if (value != std::trunc(value) || value < lowest || value >= lowest + range) return false;
    bits = static_cast<uint64_t>(value < 0 ? value + range : value);
  }
  std::memcpy(&bytes[index * bytesOf(dtype)], &bits, bytesOf(dtype));
  return std::isfinite(get(index)) == std::isfinite(value);
}

View Array::view() const { return {vmx_dtype_from_name(std::string(nameOf(dtype)).c_str()), bytes.data(), shape}; }

std::string Array::describe() const { return fmt::format("{}[{}]", nameOf(dtype), fmt::join(shape, ", ")); }

}  // namespace vmx::tools
