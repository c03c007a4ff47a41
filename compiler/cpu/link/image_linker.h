#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace vmx::compiler {

struct LinkedImage {
  std::vector<std::byte> bytes;
  std::vector<uint64_t> entries;  // for each name, its offset in `bytes`
};

/// Links objects that import nothing, not even from each other, into an ELF file that runs wherever it is copied.
LinkedImage linkImage(std::span<const std::vector<char>> objects, const std::vector<std::string>& names);

}  // namespace vmx::compiler
