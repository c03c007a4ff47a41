#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

namespace llvm {
class Module;
class TargetMachine;
}  // namespace llvm

namespace vmx::compiler {

enum class Emitted : uint8_t { Object, Assembly };

/// Verifies a module, runs the passes of `pipeline` on it and compiles it. With `dump`, the optimised IR is written
/// there.
std::vector<char> compileModule(llvm::Module& module, llvm::TargetMachine& machine, const char* pipeline, Emitted form,
                                const std::filesystem::path& dump);

}  // namespace vmx::compiler
