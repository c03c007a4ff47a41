#pragma once

#include <array>
#include <string_view>

namespace vmx {

/// A kind of CPU that has an image of its own in a file.
struct CpuTargetInfo {
  std::string_view name;
  std::string_view architecture;
  int lanes = 0;  // of float32, in its widest vector
};

/// A CPU that runs one of these runs the earlier ones of its architecture too.
inline constexpr auto kCpuTargets = std::to_array<CpuTargetInfo>({
    {"x86-64-v2", "x86-64", 4},
    {"x86-64-v3", "x86-64", 8},
    {"x86-64-v4", "x86-64", 16},
    {"x86-64-v4+bf16", "x86-64", 16},
    {"aarch64", "aarch64", 4},
    {"aarch64+bf16", "aarch64", 4},
});

}  // namespace vmx
