#pragma once

#include "compiler/onnx/node.h"

namespace vmx::compiler {

/// An activation that an attribute names, as in the recurrent and the fused operators.
struct NamedActivation {
  std::string_view name;
  /// The defaults of the parameters that it takes.
  std::optional<double> alpha;
  std::optional<double> beta;
  Value (*apply)(Value x, double alpha, double beta);
};

/// In any case of letters. Fails if there is none.
const NamedActivation& activationNamed(const Node& node, std::string name);

}  // namespace vmx::compiler
