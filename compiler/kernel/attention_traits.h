#pragma once

#include "compiler/kernel/spec.h"
#include "compiler/shape/scope.h"

// What schedules for any target can rely on in an attention.
namespace vmx::compiler {

/// The length of the runs along the last batch axis within which all heads have the same keys and values.
int64_t headsSharingKeys(const AttentionSpec& attention, ShapeScope& scope, ExprPool& pool);

/// A key is hidden from a query if its score would be below this even with a product of 0.
inline constexpr double kHiddenScore = -1e36;

/// Whether there is a mask, and a hidden key adds nothing to the result of a query that sees any other.
bool canSkipHiddenKeys(const AttentionSpec& attention);

}  // namespace vmx::compiler
