#pragma once

#include <cstdint>

namespace vmx {

inline constexpr int kMaxRank = 16;

/// The most elements that a tensor, or one axis of an empty tensor, may have. The compiler's proofs rely on it, so the
/// VM refuses a larger input.
inline constexpr int64_t kMaxElements = int64_t{1} << 48;

}  // namespace vmx
