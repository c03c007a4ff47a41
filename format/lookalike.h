#pragma once

#include <optional>
#include <string_view>

#include "format/layout.h"

namespace vmx {

inline constexpr std::string_view kLfsPointerStart = "version https://git-lfs";

/// If the bytes are of a kind that people mistake for a model, its weights or a tensor, a clause that says so and what
/// to do, such as "it is empty".
std::optional<std::string_view> lookalikeOf(Bytes bytes);

}  // namespace vmx
