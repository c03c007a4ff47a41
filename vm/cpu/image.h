#pragma once

#include <string>
#include <vector>

#include "format/kernel_abi.h"
#include "format/mapping.h"
#include "format/reader.h"

namespace vmx {

/// A code image that is ready to run.
struct CpuImage {
  std::string target;
  uint8_t codeSet = 0;
  Mapping code;
  std::vector<KernelFunction> kernels;
};

/// Loads the best of the file's images that this CPU runs. Throws UserError if it runs none.
CpuImage loadCpuImage(const ExecutableFile& file);

}  // namespace vmx
