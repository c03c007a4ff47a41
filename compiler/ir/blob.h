#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <memory>
#include <span>
#include <vector>

namespace vmx::compiler {

/// Immutable bytes that are shared, not copied: part of a mapped model, or a result of constant folding.
struct Blob {
  std::span<const std::byte> bytes;  // with no alignment
  std::shared_ptr<const void> owner;
  bool isInModelFile = false;  // whose contents may change once the compile is over

  /// Up to this size, equal contents make equal blobs; larger ones are equal only if they are the same memory.
  static constexpr size_t kComparedBytes = 1024;

  template <typename T>
  static Blob of(std::vector<T> elements) {
    auto owned = std::make_shared<const std::vector<T>>(std::move(elements));
    return {std::as_bytes(std::span(*owned)), owned};
  }

  /// The same bytes in memory that does not depend on the model's files.
  Blob detached() const { return isInModelFile ? of(std::vector(bytes.begin(), bytes.end())) : *this; }

  template <typename T>
  T element(size_t index) const {
    T value;
    std::memcpy(&value, bytes.subspan(index * sizeof(T), sizeof(T)).data(), sizeof(T));
    return value;
  }

  friend bool operator==(const Blob& a, const Blob& b) {
    if (a.bytes.size() != b.bytes.size()) return false;
    return a.bytes.data() == b.bytes.data() ||
           (a.bytes.size() <= kComparedBytes && std::ranges::equal(a.bytes, b.bytes));
  }
};

}  // namespace vmx::compiler
