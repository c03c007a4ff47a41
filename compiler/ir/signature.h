#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compiler/ir/graph.h"

namespace vmx::compiler {

/// What a function's caller sees of it, beyond its graph.
struct Signature {
  /// A size as the model states it: a number, or -1 and perhaps a name.
  struct DeclaredSize {
    int64_t size = -1;
    std::string name;
  };
  /// What the callers of a function need to know of a tensor, and the function itself does not.
  struct Meaning {
    bool holdsStrings = false;
    bool holdsKeys = false;
    std::optional<std::vector<DeclaredSize>> declared;
  };
  struct Input {
    std::string name;
    DType dtype = DType::None;
    /// Constants and input symbols, as declared and not as since simplified. A symbol is bound where it first appears.
    Shape shape;
    std::vector<std::string> dimNames;
    Meaning meaning;
    bool hasNoRank = false;
  };
  struct Output {
    std::string name;
    Meaning meaning;
  };

  std::string name;
  std::vector<Input> inputs;
  std::vector<Output> outputs;
  /// The initializers that a variant of the function could take as inputs. Their shapes are those of their values.
  std::vector<Input> initializers;
  /// By their codes; empty unless an input or an output holds strings.
  std::vector<std::string> strings;
};

}  // namespace vmx::compiler
