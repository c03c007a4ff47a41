#pragma once

#include <string>
#include <vector>

#include "compiler/ir/graph.h"
#include "compiler/passes/passes.h"

// What the selection of kernels has in common on all targets.
namespace vmx::compiler {

/// One matmul or convolution while a target decides how to compute it.
class Selection {
 public:
  explicit Selection(Value result) : result_(result) {}

  const Op& op() const { return result_.op(); }
  Value result() const { return result_; }
  Value left() const { return result_.operand(0); }
  Value right() const { return result_.operand(1); }

  /// Notes why a faster kernel does not apply, for the remark.
  void passOver(std::string reason) { reasons_.push_back(std::move(reason)); }
  /// Adds the op that does the sums. The remark on the kernel that it ends up in has the reasons noted so far.
  Value addSums(const Attributes& attributes, std::vector<Value> operands, Type type) const;

  /// The same result from elementwise products and a reduction, which any target can run.
  Value asReduction() const { return asReduction(result_.dtype()); }
  /// The same, computed in another dtype.
  Value asReduction(DType dtype) const;

  /// Of a convolution: whether its groups have too few features to fill a vector, as in a depthwise one.
  bool isThin() const;
  /// The convolution as an op::PackedConv, from an image and weights with their channels last. So is its result,
  /// which has the convolution's own output positions unless others are given.
  Value addPackedConv(Value image, Value weights, const op::Window& window, int64_t widestPanel,
                      const Shape& outputs = {}) const;
  // Its two steps.
  /// With a `depthGroup`, the weights lie in words of that many.
  Value convPanelsOf(Value weights, int64_t widestPanel, int64_t depthGroup = 1) const;
  Value addConvOfPanels(Value image, Value panels, const op::Window& window, Dim features,
                        const Shape& outputs = {}) const;

 private:
  Value result_;
  std::vector<std::string> reasons_;
};

/// Replaces each op::MatMul and op::Conv by what `select` gives, and then spells out quantisation in arithmetic.
void selectKernels(Graph& graph, const std::function<Value(Selection&)>& select);
/// The passes that follow on every target: layouts, and the folding of the packed weights.
void layOutAndFold(const PassRunner& run);

/// Replaces op::Quantize and op::Dequantize by arithmetic, but for the weights that are decoded in each run.
void expandQuantization(Graph& graph);
/// Does the same for those. No constant folding may follow.
void expandRunTimeDecoding(Graph& graph);
/// Makes the ops between convolutions work channels-last, as those do. False if there are none.
bool carryLayouts(Graph& graph);
/// Stores the transposed views that an epilogue would have to gather.
void transposeOnce(Graph& graph);

Value channelsLast(Value x);
Value channelsFirst(Value x);

}  // namespace vmx::compiler
