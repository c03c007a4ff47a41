#pragma once

#include <tuple>

#include "compiler/codegen/code.h"

namespace vmx::compiler {

/// Calls a function that all kernels of a module share. Unless it is precompiled, the first call with a name defines
/// it by `body`, which gets the arguments back with the function's parameters in the place of their values. So the name
/// must tell all else that `body` depends on.
///
/// An argument is a Val, or a struct whose `values()` points to its Vals. Plain numbers are passed as int64, and a Val
/// that does not exist is left out.
template <typename... Arguments>
void callShared(Code& code, const std::string& name, std::tuple<Arguments...> arguments, const auto& body) {
  std::vector<Val*> places;
  auto list = [&]<typename Argument>(Argument& argument) {
    if constexpr (std::same_as<Argument, Val>) {
      places.push_back(&argument);
    } else {
      for (Val* place : argument.values()) places.push_back(place);
    }
  };
  std::apply([&](auto&... argument) { (list(argument), ...); }, arguments);
  std::erase_if(places, [](const Val* place) { return !place->exists(); });

  std::vector<Val> given;
  std::vector<Kind> kinds;
  for (const Val* place : places) {
    given.push_back(*place);
    kinds.push_back(place->isLiteral() ? Kind::I64 : place->kind());
  }
  llvm::Function* function = code.find(name);
  if (function == nullptr && code.isPrecompiled && code.isPrecompiled(name)) function = code.declare(name, kinds);
  if (function == nullptr) {
    function = code.define(name, kinds, false, [&](std::span<const Val> parameters) {
      code.markInnerLoops();
      for (size_t k = 0; k < places.size(); ++k) *places[k] = parameters[k];
      std::apply(body, arguments);
    });
  }
  code.call(function, given);
}

}  // namespace vmx::compiler
