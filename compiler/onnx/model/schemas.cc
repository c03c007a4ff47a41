#include "compiler/onnx/model/schemas.h"

#include <onnx/defs/function.h>
#include <onnx/defs/schema.h>

namespace vmx::compiler {
namespace {

using AttributeTable = std::map<std::string, const onnx::AttributeProto*>;

onnx::TypeProto typeOf(Value value, bool withShape) {
  onnx::TypeProto type;
  if (!value) return type;
  type.mutable_tensor_type()->set_elem_type(static_cast<int>(value.dtype()));
  if (!withShape) return type;
  onnx::TensorShapeProto& shape = *type.mutable_tensor_type()->mutable_shape();
  for (const Dim size : value.shape()) {
    onnx::TensorShapeProto::Dimension& dim = *shape.add_dim();
    if (size.isConstant()) dim.set_dim_value(size.constant());
  }
  return type;
}

/// The last one may be variadic.
const onnx::OpSchema::FormalParameter& formalInput(const onnx::OpSchema& schema, size_t number) {
  return schema.inputs()[std::min(number, schema.inputs().size() - 1)];
}

/// The newest that is no newer than `opset`, or else the oldest.
int closestVersion(const std::vector<int>& versions, int opset) {
  const auto newer = std::ranges::upper_bound(versions, opset);
  return newer == versions.begin() ? versions.front() : *(newer - 1);
}

void bindIn(Importer::Nodes& nodes, const AttributeTable& table) {
  for (onnx::NodeProto& node : nodes) {
    google::protobuf::RepeatedPtrField<onnx::AttributeProto> bound;
    for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
      if (attribute.has_g()) bindIn(*attribute.mutable_g()->mutable_node(), table);
      if (attribute.ref_attr_name().empty()) {
        bound.Add(std::move(attribute));
      } else if (const auto given = table.find(attribute.ref_attr_name()); given != table.end()) {
        bound.Add(onnx::AttributeProto(*given->second));
        bound.rbegin()->set_name(attribute.name());
      }
    }
    node.mutable_attribute()->Swap(&bound);
  }
}

}  // namespace

int newestOpset() { return onnx::OpSchemaRegistry::DomainToVersionRange::Instance().Map().at("").second; }

void checkAgainstSchema(const Graph& graph, const onnx::OpSchema& schema, const onnx::NodeProto& node,
                        const OnnxValues& inputs) {
  try {
    schema.Verify(node);
  } catch (const std::runtime_error& error) {
    graph.fail({"{}", error.what()});
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i] || formalInput(schema, i).GetOption() == onnx::OpSchema::Optional) continue;
    graph.fail({"its input {} ('{}') is left out, but is not optional", i, formalInput(schema, i).GetName()});
  }
}

void checkInputTypes(const Graph& graph, const onnx::OpSchema& schema, const onnx::NodeProto& node,
                     const std::vector<Value>& inputs, const std::vector<bool>& holdStrings) {
  std::map<std::string, std::string_view> bound;  // by the schema's name for the type
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i]) continue;
    const std::string_view dtype = holdStrings[i] ? "string" : nameOf(inputs[i].dtype());
    onnx::TypeProto type = typeOf(inputs[i], false);
    if (holdStrings[i]) type.mutable_tensor_type()->set_elem_type(onnx::TensorProto::STRING);
    const onnx::OpSchema::FormalParameter& formal = formalInput(schema, i);
    if (!formal.GetTypes().contains(onnx::Utils::DataTypeUtils::ToType(type))) {
      graph.fail({"its input '{}' is {}, which {} does not take as '{}' in this opset", node.input(static_cast<int>(i)),
                  dtype, node.op_type(), formal.GetName()});
    }
    const std::string_view first = bound.emplace(formal.GetTypeStr(), dtype).first->second;
    if (first != dtype && formal.GetIsHomogeneous()) {
      graph.fail({"its operands are {} and {}, but must be of one type", first, dtype});
    }
  }
}

bool givesStrings(const onnx::OpSchema& schema, size_t output, const std::vector<bool>& holdStrings) {
  const std::string& type = schema.outputs()[std::min(output, schema.outputs().size() - 1)].GetTypeStr();
  for (size_t i = 0; i < holdStrings.size(); ++i) {
    if (holdStrings[i] && formalInput(schema, i).GetTypeStr() == type) return true;
  }
  return false;
}

bool hasFunctionBody(const onnx::OpSchema& schema) {
  return schema.HasFunction() || schema.HasContextDependentFunction();
}

onnx::FunctionProto functionBodyOf(const Graph& graph, const onnx::OpSchema& schema, int opset,
                                   const onnx::NodeProto& node, const std::vector<Value>& inputs) {
  if (!schema.HasContextDependentFunction()) {
    return *schema.GetFunction(closestVersion(schema.function_opset_versions(), opset));
  }
  std::vector<onnx::TypeProto> types;
  for (const Value input : inputs) types.push_back(typeOf(input, true));
  onnx::FunctionProto body;
  const int version = closestVersion(schema.context_dependent_function_opset_versions(), opset);
  try {
    if (schema.BuildContextDependentFunction(onnx::FunctionBodyBuildContextImpl(node, types), body, version))
      return body;
  } catch (const std::exception& error) {
    graph.fail({"{}", error.what()});
  }
  graph.fail("ONNX defines it for no such attributes and input types", ErrorKind::Unsupported);
}

Importer::Nodes bindAttributes(const onnx::FunctionProto& function, const onnx::NodeProto& call,
                               const onnx::OpSchema* schema) {
  AttributeTable table;
  if (schema != nullptr) {
    for (const auto& [name, declared] : schema->attributes()) {
      if (declared.default_value.has_type()) table[name] = &declared.default_value;
    }
  }
  for (const onnx::AttributeProto& attribute : function.attribute_proto()) table[attribute.name()] = &attribute;
  for (const onnx::AttributeProto& attribute : call.attribute()) table[attribute.name()] = &attribute;
  Importer::Nodes nodes = function.node();
  bindIn(nodes, table);
  return nodes;
}

}  // namespace vmx::compiler
