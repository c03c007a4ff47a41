#pragma once

#include "compiler/codegen/code.h"

namespace vmx::compiler {

/// Calls a function that all kernels of a module share. The first call with a name defines it by `body`, so the name
/// must tell all that `body` takes from outside its parameters. Plain numbers are passed as int64.
inline void callShared(Code& code, const std::string& name, const std::vector<Val>& arguments,
                       const std::function<void(std::span<const Val>)>& body) {
  llvm::Function* function = code.find(name);
  if (function == nullptr) {
    std::vector<Kind> kinds;
    for (const Val argument : arguments) kinds.push_back(argument.isLiteral() ? Kind::I64 : argument.kind());
    function = code.define(name, kinds, false, body);
  }
  code.call(function, arguments);
}

}  // namespace vmx::compiler
