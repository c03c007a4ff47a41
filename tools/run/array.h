#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "bindings/c/vmx.hpp"
#include "format/dtype.h"

namespace vmx::tools {

/// Holds every value of every dtype exactly.
using Number = long double;

DType dtypeFrom(DLDataType dtype);

/// A row-major tensor that owns its elements, or has none yet.
struct Array {
  static Array copyOf(const DLTensor& tensor);

  /// Throws UserError for a shape that is past the limits.
  size_t count() const;
  void allocate() { bytes.resize(count() * bytesOf(dtype)); }

  Number get(size_t index) const;
  /// Rounds to the nearest float. Returns false for a value that the dtype cannot hold.
  bool set(size_t index, Number value);

  View view() const;
  /// Such as "float32[2, 3]".
  std::string describe() const;

  DType dtype = DType::None;
  std::vector<int64_t> shape;
  std::vector<std::byte> bytes;
};

}  // namespace vmx::tools
