#include "compiler/cpu/isa/instructions.h"

#include "compiler/codegen/code_state.h"

namespace vmx::compiler {

void allow(Code& code, std::string_view feature) {
  llvm::Function& function = *code.state().builder.GetInsertBlock()->getParent();
  const llvm::StringRef before = function.getFnAttribute("target-features").getValueAsString();
  if (before.contains(feature)) return;
  function.addFnAttr("target-features", (before + (before.empty() ? "" : ",") + feature).str());
}

Val reinterpreted(Val vector, Kind kind) {
  Code::State& state = vector.code().state();
  const int lanes = vector.lanes() * bytesOf(vector.kind()) / bytesOf(kind);
  return {vector.code(), state.builder.CreateBitCast(vector.raw(), state.typeOf(kind, lanes))};
}

}  // namespace vmx::compiler
