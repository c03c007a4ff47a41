#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <vector>

#include "format/layout.h"
#include "format/vmx_generated.h"

namespace vmx {

/// Writes a .vmx file, which appears whole or not at all. `images` runs parallel to `executable.images`. The format
/// version, the weight table and the segments are filled in here; weights with equal bytes are stored once.
void writeExecutable(const std::filesystem::path& path, fb::ExecutableT executable, std::span<const Bytes> images,
                     std::span<const Bytes> weights);

/// The FlatBuffer alone, for a program whose kernels and weights stay where they are in this process.
std::vector<std::byte> serializeProgram(fb::ExecutableT executable, std::span<const Bytes> weights);

}  // namespace vmx
