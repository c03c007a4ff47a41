#pragma once

#include <span>
#include <string>
#include <vector>

#include "format/layout.h"
#include "vm/cuda/device.h"

namespace vmx::cuda {

/// One of a file's images for CUDA.
struct ModuleCode {
  std::string target;
  Bytes bytes;
};

/// One module for each image of PTX in turn. It takes the machine code instead where that suits the card and the
/// driver. Several threads share the work, since the driver assembles PTX in the thread that loads it. Throws
/// UserError.
std::vector<Owned<ModuleHandle>> loadModules(const Device& device, std::span<const ModuleCode> images);

}  // namespace vmx::cuda
