#pragma once

#include "compiler/onnx/operators.h"

// What the operators of ai.onnx.ml share.
namespace vmx::compiler {

/// The input as [rows, features]. A vector is one row.
Value rowsOf(const Node& node, Value x);
/// The attribute of floats, as a vector.
Value floatsOf(const Node& node, std::string_view name);

/// Applies a post_transform to scores [rows, targets]. As in ONNX Runtime, only the probit changes a single score.
Value transformed(const Node& node, Value scores, std::string_view name);
inline Value transformed(const Node& node, Value scores) {
  return transformed(node, scores, node.text("post_transform"));
}
/// [rows, 2], from one score [rows, 1] for the second of two classes: a probability, or else a margin around 0.
Value bothScores(const Node& node, Value score, bool isProbability);
/// The first position of each row's greatest score.
Value bestClass(Value scores);

/// A classifier's classes.
struct Labels {
  Labels(const Node& node, std::string_view integersName);

  int64_t count() const { return values.size(0).constant(); }
  /// The outputs of the classifier, given the position of each row's class.
  Results with(Value classes, Value scores) const;

  bool areStrings;
  Value values;
};

}  // namespace vmx::compiler
