#pragma once

#include <string_view>
#include <vector>

#include "compiler/onnx/importer.h"
#include "compiler/onnx/node.h"

namespace vmx::compiler {

/// A node that holds graphs, or that takes or gives other things than tensors. As a Node it has no inputs.
class ItemNode : public Node {
 public:
  ItemNode(Importer& importer, const onnx::NodeProto& proto, const onnx::OpSchema* schema, int opset,
           const Namespace& names, const Items& items)
      : Node(importer, proto, schema, opset, {}), names_(names), items_(items) {}

  /// An omitted one is empty.
  const Items& items() const { return items_; }
  bool hasItem(size_t number) const { return number < items_.size() && items_[number]; }
  const Item& item(size_t number) const;
  Value tensorOf(const Item& tensor) const { return importer().tensorOf(tensor); }
  Value tensorInput(size_t number) const { return tensorOf(item(number)); }
  /// Like decide, for a number that is known to be one of `possible`.
  int decideAmong(Dim number, NumberSet possible) const { return importer().variants().decide(number, possible); }
  /// The only element of an integer or bool tensor of any rank. `what` names it in a message.
  Dim onlyElement(const Item& tensor, std::string_view what) const;

  const onnx::GraphProto& subgraph(std::string_view attribute) const { return get(attribute).g(); }
  const onnx::TypeProto& type(std::string_view attribute) const { return get(attribute).tp(); }
  /// Imports a subgraph, which sees the names around the node, and gives its outputs.
  Items call(std::string_view attribute, const Items& inputs) const {
    return importer().importSubgraph(subgraph(attribute), names_, inputs);
  }

 private:
  const Namespace& names_;
  const Items& items_;
};

struct ItemOperator {
  std::string_view name;
  Items (*lower)(const ItemNode&);
};

/// Null if ONNX's own domain has none of that name.
const ItemOperator* findItemOperator(std::string_view name);

// The families, each from the file of its name in ops/.
std::vector<ItemOperator> controlOperators();
std::vector<ItemOperator> optionalOperators();
std::vector<ItemOperator> sequenceOperators();

}  // namespace vmx::compiler
