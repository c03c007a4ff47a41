#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "format/limits.h"

namespace vmx::cuda {

/// The parameters of the runtime's own kernel, which copies between two layouts on the device, a unit for each thread.
struct StridedCopy {
  static constexpr const char* kName = "vmx_strided_copy";
  static constexpr uint32_t kThreads = 256;

  /// Strides count bytes.
  struct Axis {
    int64_t size, toStride, fromStride;
  };

  static std::string ptx();

  /// Merges the axes, which go from the outermost to the innermost, and finds the widest unit.
  StridedCopy(std::byte* destination, const std::byte* source, std::span<const Axis> layout, int64_t elementBytes);

  int64_t to, from;
  int64_t units = 1;
  int64_t unitBytes = 1;
  std::array<Axis, kMaxRank + 1> axes = {};  // the innermost first
};

}  // namespace vmx::cuda
