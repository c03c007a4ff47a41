#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string_view>
#include <vector>

#include "compiler/codegen/ir_passes.h"

namespace vmx::compiler {

enum class Emitted : uint8_t { Object, Assembly };

struct LlvmRecipe {
  Cleanup cleanup = Cleanup::Least;
  Emitted form = Emitted::Object;
  /// The optional passes of the back end to leave out, as `llc -debug-pass=Arguments` names them.
  std::span<const std::string_view> skipped;
};

/// Verifies a module, optimises it and compiles it. With `dump`, the optimised IR is written there.
std::vector<char> compileModule(llvm::Module& module, llvm::TargetMachine& machine, const LlvmRecipe& recipe,
                                const std::filesystem::path& dump);

}  // namespace vmx::compiler
