#pragma once

#include "compiler/cpu/evaluator.h"
#include "compiler/cpu/planning.h"

namespace vmx::compiler {

// A family of kernels has stages, each with a plan that the bytecode evaluates, and code. One plan serves every
// processor.
std::vector<Stage> planCpuStages(const MatMulSpec& matmul, const StageContext& context);
std::vector<Stage> planCpuStages(const AttentionSpec& attention, const StageContext& context);
std::vector<Stage> planCpuStages(const PipelineSpec& pipeline, const StageContext& context);
std::vector<Stage> planCpuStages(const ConvSpec& conv, const StageContext& context);
std::vector<Stage> planCpuStages(const NestSpec& nest, const StageContext& context);
std::vector<Stage> planCpuStages(const ScanSpec& scan, const StageContext& context);
std::vector<Stage> planCpuStages(const ForestSpec& forest, const StageContext& context);

// A family with one stage has these two instead.
LaunchPlan planLaunch(const ScatterSpec& scatter);
LaunchPlan planLaunch(const SortSpec& sort);
LaunchPlan planLaunch(const CompactSpec& compact);
LaunchPlan planLaunch(const NmsSpec& nms);

void emitSchedule(Evaluator& e, const ScatterSpec& scatter);
void emitSchedule(Evaluator& e, const SortSpec& sort);
void emitSchedule(Evaluator& e, const CompactSpec& compact);
void emitSchedule(Evaluator& e, const NmsSpec& nms);

std::vector<Stage> cpuStagesOf(const KernelSpec& spec, const StageContext& context);
/// Defines the KernelFunction of that name.
llvm::Function* emitKernel(Code& code, const Processor& processor, const Kernel& kernel);

}  // namespace vmx::compiler
