#pragma once

#include <string_view>
#include <vector>

#include "compiler/onnx/node.h"

namespace vmx::compiler {

/// A list of integers that is an attribute in old opsets and an input in new ones, as an int64 vector. It is empty if
/// it is left out.
Value listOperand(const Node& node, std::string_view attribute, size_t input);

/// Distinct axes of a tensor, each with entries in other lists. Which they are, and how many, may be known only at run
/// time.
class AxisList {
 public:
  /// `axes` is an int64 vector whose entries may count from the back.
  AxisList(const Node& node, Value axes, int rank);

  Dim length() const { return length_; }
  /// Whether the list names an axis.
  Dim has(int axis) const;
  /// For each axis of the tensor, its entry in the int64 vector `list`, or `otherwise` if it has none. The list is
  /// required to be as long as this one; `what` names it in the message.
  std::vector<Dim> spread(Value list, Dim otherwise, std::string_view what) const;

 private:
  /// As many as the list can have; those past its length are 0.
  std::vector<Dim> entriesOf(Value list) const;

  const Node& node_;
  int rank_;
  Dim length_;
  std::vector<Dim> axes_;  // from 0 on, and -1 past the length
};

}  // namespace vmx::compiler
