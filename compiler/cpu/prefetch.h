#pragma once

#include "compiler/cpu/evaluator.h"

// Kernels that use their weights once, in order, fetch them ahead. The hardware does so only within a page. Some cores
// are quickest if the eight pages that come next are fetched side by side, and others with a single stream.
namespace vmx::compiler {

inline constexpr int64_t kCacheLineBytes = 64;
inline constexpr int64_t kLineFloats = kCacheLineBytes / sizeof(float);

/// Memory that a kernel reads once, in order.
struct Stream {
  Val end;
  /// MachineSize::Streams
  Val pages;

  bool exists() const { return end.exists(); }

  /// Asks for as many `bytes` as the caller is reading at `address`, from further on. They are a power of two from a
  /// cache line to a page.
  void fetchAhead(Val address, int64_t bytes) const;
  /// The same for 1, 2 or 4 cache lines, which may each come from a page of its own.
  void fetchLinesAhead(Val address, int lines) const;
  /// Asks for what those two skip when reading starts at `begin`.
  void start(Val begin) const;
};

/// The same order for things of which 16 are about a page: the one to fetch while number `current` is read.
Val itemAhead(Val current);
/// The stream's start is fetched by asking for what is ahead of this many items before it.
inline constexpr int64_t kItemsAhead = 128;

}  // namespace vmx::compiler
