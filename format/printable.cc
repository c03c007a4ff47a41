#include "format/printable.h"

#include <flatbuffers/util.h>
#include <fmt/core.h>

namespace vmx {
namespace {

/// The bytes of the character at `text`, which ends in a null; 0 for a control or for what is not UTF-8.
size_t printableLength(const char* text) {
  const char* end = text;
  const int code = flatbuffers::FromUTF8(&end);  // negative if it is invalid
  const bool isControl = code < 0x20 || (code >= 0x7f && code < 0xa0);
  return isControl ? 0 : end - text;
}

}  // namespace

std::string printable(std::string_view text) {
  const std::string terminated(text);
  std::string shown;
  for (size_t at = 0; at < text.size();) {
    if (const size_t length = printableLength(&terminated[at])) {
      shown += text.substr(at, length);
      at += length;
    } else {
      const auto byte = static_cast<unsigned char>(text[at++]);
      shown += byte == '\n' ? "\\n" : fmt::format("\\x{:02x}", byte);
    }
  }
  return shown;
}

std::string printableMessage(std::string_view text) {
  std::string shown;
  for (size_t end = 0; (end = text.find("\n  ")) != std::string_view::npos; text.remove_prefix(end + 1)) {
    shown += printable(text.substr(0, end)) + '\n';
  }
  return shown + printable(text);
}

}  // namespace vmx
