#pragma once

#include <cstdint>
#include <span>

namespace vmx {

/// Reads the words of verified code in order.
class Operands {
 public:
  explicit Operands(const uint32_t* next) : next_(next) {}

  const uint32_t* position() const { return next_; }
  uint32_t word() { return *next_++; }

  std::span<const uint32_t> list() {
    const uint32_t length = word();
    next_ += length;
    return {next_ - length, length};
  }

 private:
  const uint32_t* next_;
};

}  // namespace vmx
