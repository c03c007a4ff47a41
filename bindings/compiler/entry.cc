#include "bindings/compiler/entry.h"

extern "C" [[gnu::visibility("default")]] const vmx::CompilerEntry* vmx_compiler_entry() {
  static constexpr vmx::CompilerEntry kEntry = {VMX_VERSION, vmx::compileToFile, vmx::compileInProcess};
  return &kEntry;
}
