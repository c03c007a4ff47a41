#pragma once

#include <vector>

#include "compiler/kernel/spec.h"
#include "compiler/shape/scope.h"

// Questions about expressions, and changes to them, that the CUDA schedules share.
namespace vmx::compiler::cuda {

inline bool isApplied(Expr node, ScalarOp op) { return node->kind == ExprKind::Apply && node->op == op; }

/// The nodes of one kind that are evaluated whatever the guards say, operands first.
std::vector<Expr> unguardedNodes(Expr root, ExprKind kind);

/// With `index` for the loop variable at `position`, wherever no Reduce binds that.
Expr withIndex(Expr root, int position, Dim index, ExprPool& pool);
Store withIndices(const Store& store, const Index& indices, ExprPool& pool);
Expr withResult(Expr root, Expr result, ExprPool& pool);
/// Computes again what would be recalled: a thread has no row buffer.
Expr withoutRowBuffer(Expr root, ExprPool& pool);

/// `offset`, with the loop variable at `position` at the start of a vector, if each vector's elements are neighbours in
/// memory. The loop variable at position::kTemporary then counts the vectors.
std::optional<Dim> offsetOfVector(Dim offset, int position, Dim extent, int lanes, ShapeScope& scope);

/// How many elements make 16 bytes of the widest dtype that `root` gives or reads in a run along a loop variable.
int lanesAlong(Expr root, int position);
/// Halves `lanes` while `extent` is known not to be a multiple of it.
int lanesDividing(Dim extent, int lanes);

}  // namespace vmx::compiler::cuda
