#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "format/kernel_abi.h"

namespace vmx::compiler {

struct LoadedKernels {
  std::vector<KernelFunction> functions;
  std::shared_ptr<const void> owner;
};

/// Links objects into this process through ORC.
LoadedKernels loadKernels(std::span<const std::vector<char>> objects, const std::vector<std::string>& names);

}  // namespace vmx::compiler
