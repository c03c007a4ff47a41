#pragma once

#include "compiler/cpu/evaluator.h"

// One core reads a single stream from memory about a quarter slower than it reads eight, since the hardware fetches
// ahead only within a page. So kernels that use their weights once, in order, fetch the eight pages that come next side
// by side.
namespace vmx::compiler {

inline constexpr int64_t kCacheLineBytes = 64;
inline constexpr int64_t kLineFloats = kCacheLineBytes / sizeof(float);

/// Asks for as many `bytes` as the caller is reading at `address`, from further on but before `end`. They are a power
/// of two from a cache line to a page.
void fetchAhead(Val address, int64_t bytes, Val end);
/// The same for 1, 2 or 4 cache lines, each from a page of its own, at the price of one.
void fetchLinesAhead(Val address, int lines, Val end);
/// Asks for what fetchAhead skips when reading starts at `begin`.
void startStream(Val begin, Val end);

/// The same order for things of which 16 are about a page: the one to fetch while number `current` is read.
Val itemAhead(Val current);
/// The stream's start is fetched by asking for what is ahead of this many items before it.
inline constexpr int64_t kItemsAhead = 128;

}  // namespace vmx::compiler
