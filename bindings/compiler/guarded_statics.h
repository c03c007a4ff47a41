#pragma once

#include "vm/fork_guard.h"

namespace vmx {

/// From now on, each function-local static of this library is initialised inside `gate`. Call it before any compile.
void guardStaticsWith(ForkGate gate);

}  // namespace vmx
