// Operators on values that may be missing.

#include "compiler/onnx/item_operators.h"
#include "compiler/onnx/tensors.h"

namespace vmx::compiler {
namespace {

Item missing(const ItemNode& node) {
  const onnx::TypeProto& type = node.type("type");
  Item item;
  item.isPresent = 0;
  item.form.isSequence = type.has_sequence_type();
  const onnx::TypeProto& tensor = item.form.isSequence ? type.sequence_type().elem_type() : type;
  item.form.dtype = importDType(tensor.tensor_type().elem_type(), node.graph().located("its type").toString());
  return item;
}

Items optionalOperator(const ItemNode& node) {
  Item item = node.hasItem(0) ? node.item(0) : missing(node);
  item.form.isOptional = true;
  return {item};
}

Items hasElement(const ItemNode& node) {
  return {fromSize(node.graph(), node.hasItem(0) ? node.item(0).isPresent : 0, DType::Bool)};
}

Items getElement(const ItemNode& node) {
  Item item = node.item(0);
  const bool isEverPresent = item.form.isSequence || item.form.ranks != 0;
  node.require(isEverPresent ? item.isPresent : 0, "its optional input holds nothing");
  item.form.isOptional = false;
  item.isPresent = 1;
  return {item};
}

}  // namespace

std::vector<ItemOperator> optionalOperators() {
  return {
      {"Optional", optionalOperator},
      {"OptionalGetElement", getElement},
      {"OptionalHasElement", hasElement},
  };
}

}  // namespace vmx::compiler
