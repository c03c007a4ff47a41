#pragma once

#include <unordered_map>

#include "compiler/onnx/values/value_flow.h"

namespace vmx::compiler {

/// Lets a lowering ask for a number, such as an axis or a rank, that is known only at run time. The lowering is then
/// started again for each value that the number may have, under a branch that tests it.
class Variants {
 public:
  explicit Variants(Graph& graph) : graph_(graph) {}

  /// Runs the lowering of one node as often as its questions need, and joins the results.
  OnnxValues lower(const Branch& lowering);
  /// The value of `number`, which the caller has made sure is one of `possible`. Only a lowering may ask, and only
  /// about a number that is bound outside any region that the lowering has opened itself.
  int decide(Dim number, NumberSet possible);

 private:
  OnnxValues attempt(const Branch& lowering, int& attempts);
  OnnxValues branchOver(Dim number, NumberSet possible, const Branch& lowering);

  Graph& graph_;
  std::unordered_map<Dim, int> decided_;
};

}  // namespace vmx::compiler
