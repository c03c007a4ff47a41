#pragma once

#include <optional>
#include <string_view>

namespace vmx {

/// The bytes in a size as people type it, such as "512M" or "1.5 GiB". K, Ki and KiB are 1024 bytes, KB is 1000, and so
/// on up to T, in either case. A number alone counts in `plainUnit`. Nothing if the text is no such size.
std::optional<double> parseByteSize(std::string_view text, double plainUnit);

}  // namespace vmx
