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

/// Links objects, through lld, into an ELF file with no imports whose code and constants run where they lie in it.
LinkedImage linkImage(std::span<const std::vector<char>> objects, const std::vector<std::string>& names);

}  // namespace vmx::compiler
