#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace vmx::compiler {

/// The bytes at the start of an image that its ELF header and program header take.
inline constexpr size_t kElfHeaderBytes = 128;

struct ImageSymbol {
  std::string name;
  uint64_t offset = 0;
  uint64_t bytes = 0;
  bool isFunction = true;  // or else constants
};

/// Makes an ELF file of linked code that lies past the first kElfHeaderBytes of `image`. Addresses equal offsets, and
/// the symbols are there for perf and objdump.
void wrapAsElf(std::vector<std::byte>& image, const std::vector<ImageSymbol>& symbols, uint16_t machine);

}  // namespace vmx::compiler
