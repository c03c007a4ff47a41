#include "bindings/compiler/entry.h"

#include "bindings/compiler/guarded_statics.h"

extern "C" [[gnu::visibility("default")]] const vmx::CompilerEntry* vmx_compiler_entry(vmx::ForkGate gate,
                                                                                       vmx::LogGate log) {
  vmx::guardStaticsWith(gate);
  vmx::forwardLogTo(log);
  static constexpr vmx::CompilerEntry kEntry = {VMX_VERSION, vmx::compileToFile, vmx::compileInProcess};
  return &kEntry;
}
