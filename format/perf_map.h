#pragma once

#include <span>
#include <string>

#include "format/kernel_abi.h"
#include "format/layout.h"

namespace vmx {

/// Whether perf has started this process, or VMX_PERF_MAP is 1.
bool wantsPerfMap();

/// Adds the functions of an ELF image to the file in which perf looks up this process's generated code.
/// `kernels` have been loaded under `names`, and the first that `elf` defines tells where the others lie.
/// A file that cannot be written only costs the names.
void addToPerfMap(Bytes elf, std::span<const std::string> names, std::span<const KernelFunction> kernels);

}  // namespace vmx
