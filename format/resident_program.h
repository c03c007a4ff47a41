#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "format/kernel_abi.h"

namespace vmx {

/// An executable that never was a file: its kernels and weights already lie in this process.
struct ResidentProgram {
  std::vector<std::byte> program;       // from serializeProgram
  std::vector<KernelFunction> kernels;  // the CPU's, in turn
  std::vector<const void*> weights;
  std::shared_ptr<const void> owner;  // keeps the kernels and weights alive
  std::vector<std::string> ptx;       // the modules that hold CUDA's kernels
};

}  // namespace vmx
