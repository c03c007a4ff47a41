#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

namespace vmx::compiler {

struct LinkedImage {
  std::vector<std::byte> bytes;
  std::vector<uint64_t> entries;  // for each name, its offset in `bytes`
};

/// Links objects into an ELF file that runs wherever it is copied. They import only from `library`, an object of which
/// the image takes just what they need.
LinkedImage linkImage(std::span<const std::vector<char>> objects, std::string_view library,
                      const std::vector<std::string>& names);

/// The functions that an object defines. It may be empty.
std::unordered_set<std::string> functionsIn(std::string_view object);

}  // namespace vmx::compiler
