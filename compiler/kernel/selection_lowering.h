#pragma once

#include "compiler/kernel/element_reader.h"

namespace vmx::compiler {

/// The launch of an op::Scatter, op::Sort, op::Compact, op::Nms or op::Forest. A scatter's result must hold its first
/// operand by then.
Launch lowerSelection(const Op& op, const Fusion& fusion, ExprPool& pool);

}  // namespace vmx::compiler
