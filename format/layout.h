#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

// The file around the FlatBuffer, as docs/format.md describes it.

namespace vmx {

using Bytes = std::span<const std::byte>;

inline std::string_view asText(Bytes bytes) { return {reinterpret_cast<const char*>(bytes.data()), bytes.size()}; }

inline constexpr uint32_t kFormatVersion = 1;
inline constexpr std::array<char, 8> kMagic = {'\x89', 'V', 'M', 'X', '\r', '\n', '\x1a', '\n'};

/// The alignment of a file's segments.
inline constexpr uint64_t kPageBytes = uint64_t{1} << 12;
inline constexpr uint64_t kHugePageBytes = uint64_t{1} << 21;

/// The start of a file. The program follows it directly.
struct FileHeader {
  std::array<char, 8> magic = kMagic;
  uint64_t formatVersion = kFormatVersion;
  uint64_t fileSize = 0;
  uint64_t programSize = 0;
  uint64_t programChecksum = 0;
  uint64_t segmentsOffset = 0;
  uint64_t reserved = 0;
  uint64_t headerChecksum = 0;  // of the fields above
};
static_assert(sizeof(FileHeader) == 64);

constexpr uint64_t roundUp(uint64_t value, uint64_t step) { return (value + step - 1) / step * step; }

/// XXH3, 64 bits.
uint64_t checksumOf(Bytes bytes);
/// XXH3, 128 bits, in hexadecimal.
std::string digestOf(Bytes bytes);

inline uint64_t checksumOf(const FileHeader& header) {
  return checksumOf(std::as_bytes(std::span(&header, 1)).first(offsetof(FileHeader, headerChecksum)));
}

}  // namespace vmx
