// Operators on values that may be missing.

#include "compiler/onnx/model/tensors.h"
#include "compiler/onnx/values/value_operators.h"

namespace vmx::compiler {
namespace {

OnnxValue missing(const ValueNode& node) {
  const onnx::TypeProto& type = node.type("type");
  OnnxValue onnxValue;
  onnxValue.isPresent = 0;
  onnxValue.form.isSequence = type.has_sequence_type();
  const onnx::TypeProto& tensor = onnxValue.form.isSequence ? type.sequence_type().elem_type() : type;
  onnxValue.form.dtype = importDType(tensor.tensor_type().elem_type(), node.graph().located("its type").toString());
  return onnxValue;
}

OnnxValues optionalOperator(const ValueNode& node) {
  OnnxValue onnxValue = node.hasItem(0) ? node.onnxValue(0) : missing(node);
  onnxValue.form.isOptional = true;
  return {onnxValue};
}

OnnxValues hasElement(const ValueNode& node) {
  return {fromSize(node.graph(), node.hasItem(0) ? node.onnxValue(0).isPresent : 0, DType::Bool)};
}

OnnxValues getElement(const ValueNode& node) {
  OnnxValue onnxValue = node.onnxValue(0);
  const bool isEverPresent = onnxValue.form.isSequence || onnxValue.form.ranks != 0;
  node.require(isEverPresent ? onnxValue.isPresent : 0, "its optional input holds nothing");
  onnxValue.form.isOptional = false;
  onnxValue.isPresent = 1;
  return {onnxValue};
}

}  // namespace

std::vector<ValueOperator> optionalOperators() {
  return {
      {"Optional", optionalOperator},
      {"OptionalGetElement", getElement},
      {"OptionalHasElement", hasElement},
  };
}

}  // namespace vmx::compiler
