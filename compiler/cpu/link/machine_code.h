#pragma once

#include <filesystem>
#include <span>
#include <vector>

#include "compiler/codegen/code.h"
#include "compiler/cpu/isa/processor.h"

namespace vmx::compiler {

/// Compiles a module to a relocatable ELF object. With `dump`, its final IR is written there.
/// Different modules may be compiled at once.
std::vector<char> compileToObject(Code& code, const Processor& processor, bool optimizes = true,
                                  const std::filesystem::path& dump = {});

}  // namespace vmx::compiler
