#include "vm/block.h"

#include <algorithm>

#include "format/layout.h"

namespace vmx {

void Block::reserve(size_t bytes, size_t kept) {
  if (bytes <= size()) return;
  if (bytes < kMappedBytes) {
    std::unique_ptr<std::byte, Free> larger(static_cast<std::byte*>(::operator new(bytes, kAlignment)));
    std::copy_n(data(), kept, larger.get());
    small_ = std::move(larger);
    smallSize_ = bytes;
    return;
  }
  large_.grow(roundUp(bytes, systemPageBytes()));
  if (small_) std::copy_n(small_.get(), kept, large_.data());
  small_.reset();
}

}  // namespace vmx
