#pragma once

#include <memory>
#include <string>
#include <vector>

#include "compiler/cpu/link/image_linker.h"
#include "format/kernel_abi.h"

namespace vmx::compiler {

struct LoadedKernels {
  std::vector<KernelFunction> functions;
  std::shared_ptr<const void> owner;
};

/// Makes an image runnable in this process. `names` are those of its entries.
LoadedKernels loadKernels(const LinkedImage& image, const std::vector<std::string>& names);

}  // namespace vmx::compiler
