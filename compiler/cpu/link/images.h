#pragma once

#include <filesystem>
#include <vector>

#include "compiler/cpu/isa/processor.h"
#include "compiler/cpu/link/image_linker.h"
#include "compiler/cpu/link/loader.h"
#include "compiler/kernel/stage.h"

namespace vmx::compiler {

// With `dumpFolder`, the optimised LLVM IR is written there.

/// One image for each processor.
std::vector<LinkedImage> buildImages(const std::vector<Kernel>& kernels, const std::vector<Processor>& processors,
                                     const std::filesystem::path& dumpFolder);

/// The kernels, compiled for this CPU and ready to call.
LoadedKernels buildInProcess(const std::vector<Kernel>& kernels, const Processor& host,
                             const std::filesystem::path& dumpFolder);

}  // namespace vmx::compiler
