#pragma once

#include <cstdint>
#include <map>
#include <memory>

#include "tests/cuda/driver/failure.h"

namespace standin {

using Handle = uintptr_t;

/// Handles are never given twice, so a stale one is always caught.
template <typename T>
class Handles {
 public:
  Handle add(std::shared_ptr<T> object) {
    objects_[next_ += 16] = std::move(object);
    return next_;
  }
  const std::shared_ptr<T>& operator[](Handle handle) const {
    const auto found = objects_.find(handle);
    if (found == objects_.end()) throw Failure(Result::InvalidHandle, "{:#x} is not a live handle", handle);
    return found->second;
  }
  void remove(Handle handle) {
    (*this)[handle];
    objects_.erase(handle);
  }
  const std::map<Handle, std::shared_ptr<T>>& all() const { return objects_; }

 private:
  std::map<Handle, std::shared_ptr<T>> objects_;
  Handle next_ = reinterpret_cast<Handle>(this) << 12;
};

}  // namespace standin
