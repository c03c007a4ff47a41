#pragma once

#include "compiler/cpu/evaluator.h"
#include "compiler/kernel/spec.h"

// Each family of kernels has a plan, which the bytecode evaluates, and code. One plan serves every x86-64 level.
namespace vmx::compiler {

struct LaunchPlan {
  Dim items;
  Dim scratchBytes;
  /// Estimates, by which the VM decides whether to wake its threads.
  Dim flops;
  Dim bytes;
};

LaunchPlan planLaunch(const NestSpec& nest);
LaunchPlan planLaunch(const ScanSpec& scan);
LaunchPlan planLaunch(const MatMulSpec& product);
LaunchPlan planLaunch(const AttentionSpec& attention);
LaunchPlan planLaunch(const ScatterSpec& scatter);
LaunchPlan planLaunch(const SortSpec& sort);
LaunchPlan planLaunch(const CompactSpec& compact);
LaunchPlan planLaunch(const SuppressSpec& suppress);
LaunchPlan planLaunchOf(const KernelSpec& spec);

void emitSchedule(Evaluator& e, const NestSpec& nest);
void emitSchedule(Evaluator& e, const ScanSpec& scan);
void emitSchedule(Evaluator& e, const MatMulSpec& product);
void emitSchedule(Evaluator& e, const AttentionSpec& attention);
void emitSchedule(Evaluator& e, const ScatterSpec& scatter);
void emitSchedule(Evaluator& e, const SortSpec& sort);
void emitSchedule(Evaluator& e, const CompactSpec& compact);
void emitSchedule(Evaluator& e, const SuppressSpec& suppress);
/// Defines the KernelFunction of that name.
void emitKernel(Code& code, const CpuTarget& target, const Kernel& kernel, ShapeScope& scope);

/// The estimates for evaluating `expr` at every point of `loops`.
LaunchPlan costOf(Expr expr, const Shape& loops);

}  // namespace vmx::compiler
