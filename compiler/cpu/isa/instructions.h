// For the steps of microkernels that name an instruction.

#pragma once

#include <string_view>

#include "compiler/codegen/code.h"

namespace vmx::compiler {

/// Lets the function that is being written use a feature beyond its level's, such as "+avxvnni".
void allow(Code& code, std::string_view feature);

/// The same bits as a vector of another kind.
Val reinterpreted(Val vector, Kind kind);

}  // namespace vmx::compiler
