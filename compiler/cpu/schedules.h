#pragma once

#include "compiler/cpu/evaluator.h"
#include "compiler/kernel/stage.h"

// Each family of kernels has a plan, which the bytecode evaluates, and code. One plan serves every x86-64 level.
// A family with several stages declares `std::vector<Stage> planCpuStages(const Spec&, const StageContext&)` instead.
namespace vmx::compiler {

LaunchPlan planLaunch(const NestSpec& nest);
LaunchPlan planLaunch(const ScanSpec& scan);
LaunchPlan planLaunch(const ScatterSpec& scatter);
LaunchPlan planLaunch(const SortSpec& sort);
LaunchPlan planLaunch(const CompactSpec& compact);
LaunchPlan planLaunch(const SuppressSpec& suppress);

void emitSchedule(Evaluator& e, const NestSpec& nest);
void emitSchedule(Evaluator& e, const ScanSpec& scan);
void emitSchedule(Evaluator& e, const ScatterSpec& scatter);
void emitSchedule(Evaluator& e, const SortSpec& sort);
void emitSchedule(Evaluator& e, const CompactSpec& compact);
void emitSchedule(Evaluator& e, const SuppressSpec& suppress);

std::vector<Stage> planCpuStages(const MatMulSpec& product, const StageContext& context);
std::vector<Stage> planCpuStages(const AttentionSpec& attention, const StageContext& context);
std::vector<Stage> planCpuStages(const PipelineSpec& pipeline, const StageContext& context);
std::vector<Stage> planCpuStages(const ConvSpec& conv, const StageContext& context);

std::vector<Stage> cpuStagesOf(const KernelSpec& spec, const StageContext& context);
/// Defines the KernelFunction of that name.
llvm::Function* emitKernel(Code& code, const CpuTarget& target, const Kernel& kernel);

}  // namespace vmx::compiler
