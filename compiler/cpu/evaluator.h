#pragma once

#include "compiler/codegen/expr_evaluator.h"
#include "compiler/cpu/isa/processor.h"

namespace vmx::compiler {

/// Writes the code of one CPU kernel, which returns at its first fault.
class Evaluator : public ExprEvaluator {
 public:
  /// `parameters` are those of a KernelFunction.
  Evaluator(Code& code, const Processor& processor, const Kernel& kernel, std::span<const Val> parameters);

  const Processor& processor() const { return processor_; }

  const std::string& kernelName() const { return kernelName_; }
  /// See LaunchPlan::commonBytes.
  Val commonMemory() const { return buffer(lastBuffer_); }
  /// The call's first work item, and the one after its last.
  Val firstItem() const { return begin_; }
  Val endOfItems() const { return end_; }
  /// Loops over the call's work items, which are the points of `extents` in row-major order.
  void forItems(const Shape& extents, const std::function<void(std::span<const Val>)>& body);
  /// `dim` in the first lane.
  Val inFirstLane(Dim dim);

 private:
  Val computeAssert(Expr expr) override;
  Val loadWithoutGather(Val base, Kind kind, Dim offset) override;

  const Processor& processor_;
  std::string kernelName_;
  int lastBuffer_;
  Val begin_;
  Val end_;
  Val faultValues_;
};

}  // namespace vmx::compiler
