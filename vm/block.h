#pragma once

#include <cstddef>
#include <memory>
#include <new>

#include "format/kernel_abi.h"
#include "format/mapping.h"

namespace vmx {

/// Uninitialised memory, aligned to kBufferAlignment.
class Block {
 public:
  /// From this size on a block is a mapping of its own, whose whole 2 MiB pieces lie in huge pages. Smaller ones come
  /// from malloc, because a process may have only some 65,000 mappings.
  static constexpr size_t kMappedBytes = size_t{512} << 10;

  std::byte* data() const { return small_ ? small_.get() : large_.data(); }
  size_t size() const { return small_ ? smallSize_ : large_.size(); }
  bool isMapped() const { return large_.size() > 0; }

  /// Makes it at least `bytes` long, keeping the first `kept`. It is unchanged if that fails.
  void reserve(size_t bytes, size_t kept);

  /// Those of Mapping, for a mapped block.
  Mapping splitAt(size_t bytes) { return large_.splitAt(bytes); }
  void rejoin(Mapping rest) { large_.rejoin(std::move(rest)); }

 private:
  static constexpr std::align_val_t kAlignment{kBufferAlignment};

  struct Free {
    void operator()(std::byte* data) const { ::operator delete(data, kAlignment); }
  };

  std::unique_ptr<std::byte, Free> small_;
  size_t smallSize_ = 0;
  Mapping large_;
};

}  // namespace vmx
