#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

namespace vmx {

inline constexpr size_t kCacheLine = 64;

/// Units of work, each of one or more items, so that both ends fit one word.
struct alignas(8) UnitRange {
  uint32_t begin = 0;
  uint32_t end = 0;

  uint32_t size() const { return end - begin; }
};

/// What is left of one thread's part of a launch. Its owner takes three quarters at a time from the front, and a thief
/// half from the back.
struct alignas(2 * kCacheLine) Share {
  std::atomic<UnitRange> left;
  std::atomic<uint32_t> minChunk = 1;

  bool isEmpty() const { return left.load().size() == 0; }

  UnitRange claim(bool isOwner) {
    UnitRange range = left.load(std::memory_order_relaxed);
    while (range.size() != 0) {
      uint32_t spared = range.size() / (isOwner ? 4 : 2);
      if (spared < minChunk.load(std::memory_order_relaxed)) spared = 0;
      const uint32_t cut = isOwner ? range.end - spared : range.begin + spared;
      const UnitRange front{range.begin, cut};
      const UnitRange back{cut, range.end};
      if (left.compare_exchange_weak(range, isOwner ? back : front)) return isOwner ? front : back;
    }
    return {};
  }
};

/// A thief gives up after this many empty shares in a row. Each is a cache miss at every barrier, and each is also one
/// more helper for a thread that is late.
inline constexpr size_t kMaxEmptyShares = 4;

/// Calls `steal` for the threads after `self`, round the ring, for as long as that pays. Returns the sum of what it
/// gave, which is the units that it found.
int64_t stealFromNeighbours(size_t self, size_t threads, const auto& steal) {
  int64_t total = 0;
  for (size_t step = 1, empty = 0; step < threads && empty < kMaxEmptyShares; ++step) {
    const int64_t stolen = steal((self + step) % threads);
    empty = stolen == 0 ? empty + 1 : 0;
    total += stolen;
  }
  return total;
}

}  // namespace vmx
