#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "compiler/kernel/stage.h"

namespace vmx::compiler::cuda {

inline constexpr size_t kKernelsPerModule = 4;

/// PTX for sm_80 and newer: one module for each kKernelsPerModule kernels in turn. With `dumpFolder`, the optimised
/// LLVM IR is written there.
std::vector<std::string> buildPtx(const std::vector<Kernel>& kernels, const std::filesystem::path& dumpFolder);

}  // namespace vmx::compiler::cuda
