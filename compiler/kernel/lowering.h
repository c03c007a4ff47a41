#pragma once

#include <vector>

#include "compiler/kernel/element_reader.h"

namespace vmx::compiler {

/// The launches that fill the results of an op, which must own their memory and be computed by kernels.
std::vector<Launch> lower(const Op& op, const Fusion& fusion, ExprPool& pool);

/// A launch that copies a stored value. Its first buffer, the destination, is left for the caller to give.
Launch lowerCopy(Value value, const Fusion& fusion, ExprPool& pool);

}  // namespace vmx::compiler
