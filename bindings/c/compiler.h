#pragma once

#include "bindings/compiler/entry.h"

namespace vmx::capi {

/// Opens the compiler library at the first call. Throws UserError if it is not installed.
const CompilerEntry& compiler();

}  // namespace vmx::capi
