#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compiler/ir/graph.h"

namespace vmx::compiler {

/// What a function's caller sees of it, beyond its graph.
struct Signature {
  struct Input {
    std::string name;
    DType dtype = DType::None;
    /// Constants and input symbols, as declared and not as since simplified. A symbol is bound where it first appears.
    Shape shape;
    std::vector<std::string> dimNames;
  };

  std::string name;
  std::vector<Input> inputs;
  std::vector<std::string> outputs;
};

}  // namespace vmx::compiler
