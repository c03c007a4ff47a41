#pragma once

#include <cstdint>

namespace vmx {

/// Arena regions, weights and scratch start at a multiple of this. Inputs and outputs need no alignment.
inline constexpr int64_t kBufferAlignment = 64;

inline constexpr int kMaxFaultValues = 4;

/// A CPU kernel. It performs the work items [begin, end), which is never an empty range. Items are independent: the
/// VM may split them among threads in any way, and a kernel is fastest on long runs of neighbouring items.
///
/// `arguments` holds the launch's buffers, as addresses, and then its integers. `scratch` is private to the call,
/// has the size that the launch asks for, and holds nothing on entry.
///
/// It returns 0, or the number of a fault after writing the values for that fault's message to `faultValues`.
using KernelFunction = int32_t (*)(const int64_t* arguments, int64_t begin, int64_t end, void* scratch,
                                   int64_t* faultValues);

}  // namespace vmx
