#pragma once

#include <string_view>
#include <vector>

#include "compiler/onnx/importer.h"
#include "compiler/onnx/node.h"

namespace vmx::compiler {

/// A node that holds graphs, or that takes or gives other things than tensors. As a Node it has no inputs.
class ValueNode : public Node {
 public:
  ValueNode(Importer& importer, const onnx::NodeProto& proto, const onnx::OpSchema* schema, int opset,
            const Namespace& names, const OnnxValues& onnxValues)
      : Node(importer, proto, schema, opset, {}), names_(names), onnxValues_(onnxValues) {}

  /// An omitted one is empty.
  const OnnxValues& onnxValues() const { return onnxValues_; }
  bool hasItem(size_t number) const { return number < onnxValues_.size() && onnxValues_[number]; }
  const OnnxValue& onnxValue(size_t number) const;
  Value tensorOf(const OnnxValue& tensor) const { return importer().tensorOf(tensor); }
  Value tensorInput(size_t number) const { return tensorOf(onnxValue(number)); }
  /// Like decide, for a number that is known to be one of `possible`.
  int decideAmong(Dim number, NumberSet possible) const { return importer().variants().decide(number, possible); }
  /// The only element of an integer or bool tensor of any rank. `what` names it in a message.
  Dim onlyElement(const OnnxValue& tensor, std::string_view what) const;

  const onnx::GraphProto& subgraph(std::string_view attribute) const { return get(attribute).g(); }
  const onnx::TypeProto& type(std::string_view attribute) const { return get(attribute).tp(); }
  /// Imports a subgraph, which sees the names around the node, and gives its outputs.
  OnnxValues call(std::string_view attribute, const OnnxValues& inputs) const {
    return importer().importSubgraph(subgraph(attribute), names_, inputs);
  }

 private:
  const Namespace& names_;
  const OnnxValues& onnxValues_;
};

struct ValueOperator {
  std::string_view name;
  OnnxValues (*lower)(const ValueNode&);
  std::string_view domain = "";
  bool takesStringsAndMaps = false;
};

/// Null if there is none.
const ValueOperator* findValueOperator(std::string_view domain, std::string_view name);

// The families, each from the file of its name in ops/.
std::vector<ValueOperator> controlOperators();
std::vector<ValueOperator> mapOperators();
std::vector<ValueOperator> optionalOperators();
std::vector<ValueOperator> sequenceOperators();

}  // namespace vmx::compiler
