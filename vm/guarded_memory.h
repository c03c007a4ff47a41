#pragma once

#include <cstddef>
#include <memory>

namespace vmx {

/// Memory that shows up a faulty kernel. It ends where a page that may not be touched begins, another such page lies
/// before it, and every bit of it is set, which reads as NaN or -1. It is aligned only as far as `bytes` is.
std::shared_ptr<std::byte> allocateGuarded(size_t bytes);

}  // namespace vmx
