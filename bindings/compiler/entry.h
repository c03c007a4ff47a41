#pragma once

#include "compiler/compile.h"
#include "vm/fork_guard.h"
#include "vm/log.h"

namespace vmx {

/// All that libvmx-compiler.so exports, under the name kCompilerEntrySymbol. It passes C++ types and exceptions, so it
/// is private to the libvmx of the same release.
struct CompilerEntry {
  const char* version;
  decltype(&vmx::compileToFile) compileToFile;
  decltype(&vmx::compileInProcess) compileInProcess;
};

using CompilerEntryFunction = const CompilerEntry* (*)(ForkGate gate, LogGate log);

inline constexpr const char* kCompilerEntrySymbol = "vmx_compiler_entry";

}  // namespace vmx
