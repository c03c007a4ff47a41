#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string_view>
#include <vector>

namespace llvm {
class Module;
class TargetMachine;
}  // namespace llvm

namespace vmx::compiler {

enum class Emitted : uint8_t { Object, Assembly };

struct LlvmRecipe {
  /// The passes over the IR, in the syntax of `opt -passes`.
  const char* pipeline = nullptr;
  Emitted form = Emitted::Object;
  /// The optional passes of the back end to leave out, as `llc -debug-pass=Arguments` names them.
  std::span<const std::string_view> skipped;
  /// Further passes for the functions that Code::markInnerLoops has marked. May be null.
  const char* innerLoopPipeline = nullptr;
};

/// Verifies a module, optimises it and compiles it. With `dump`, the optimised IR is written there.
std::vector<char> compileModule(llvm::Module& module, llvm::TargetMachine& machine, const LlvmRecipe& recipe,
                                const std::filesystem::path& dump);

}  // namespace vmx::compiler
