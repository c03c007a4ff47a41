#include "compiler/onnx/external.h"

#include <onnx/onnx_pb.h>

#include "compiler/ir/constants.h"

namespace vmx::compiler {
namespace {

std::unique_ptr<fb::AttributeT> convert(const Graph& graph, const onnx::AttributeProto& given) {
  auto attribute = std::make_unique<fb::AttributeT>();
  attribute->name = given.name();
  attribute->ints.assign(given.ints().begin(), given.ints().end());
  attribute->floats.assign(given.floats().begin(), given.floats().end());
  attribute->strings.assign(given.strings().begin(), given.strings().end());
  switch (given.type()) {
    case onnx::AttributeProto::INT:
      attribute->kind = fb::AttributeKind::Int;
      attribute->ints = {given.i()};
      break;
    case onnx::AttributeProto::FLOAT:
      attribute->kind = fb::AttributeKind::Float;
      attribute->floats = {given.f()};
      break;
    case onnx::AttributeProto::STRING:
      attribute->kind = fb::AttributeKind::String;
      attribute->strings = {given.s()};
      break;
    case onnx::AttributeProto::INTS: attribute->kind = fb::AttributeKind::Ints; break;
    case onnx::AttributeProto::FLOATS: attribute->kind = fb::AttributeKind::Floats; break;
    case onnx::AttributeProto::STRINGS: attribute->kind = fb::AttributeKind::Strings; break;
    default:
      graph.fail({"its attribute '{}' is neither numbers nor text, which is all that a user's operator can be given",
                  given.name()},
                 ErrorKind::Unsupported);
  }
  return attribute;
}

}  // namespace

std::vector<Value> importExternal(Graph& graph, const ExternalOperators& externals, const std::string& domain,
                                  const onnx::NodeProto& node, const std::vector<Value>& inputs) {
  const Origin& origin = *graph.origins().front();
  auto use = std::make_shared<fb::ExternalT>();
  use->domain = domain;
  use->name = node.op_type();
  use->node = origin.name;
  for (const onnx::AttributeProto& attribute : node.attribute()) use->attributes.push_back(convert(graph, attribute));
  std::vector<Value> operands;
  for (const Value input : inputs) {
    use->inputs.emplace_back(input ? static_cast<uint32_t>(input.dtype()) : 0, input ? input.rank() : 0);
    operands.push_back(input ? input : scalar(graph, DType::U8, 0));  // an omitted input still takes a place
  }
  use->outputs.resize(node.output_size());
  externals.inferTypes(*use);

  std::vector<Type> types;
  std::vector<Dim> sizes;
  for (const fb::Operand& output : use->outputs) {
    if (!isDType(output.dtype()) || output.rank() > kMaxRank) {
      graph.fail({"its operator gave output {} no valid dtype and rank", types.size()}, ErrorKind::OperatorFailed);
    }
    Type& type = types.emplace_back(Type{static_cast<DType>(output.dtype())});
    while (type.shape.size() < output.rank()) type.shape.push_back(graph.scope().newSymbol({.origin = origin.label}));
    sizes = join(sizes, type.shape);
  }
  const int number = static_cast<int>(graph.externals.size());
  graph.externals.push_back(use);
  if (!sizes.empty()) graph.addOp(op::Infer{number, sizes}, operands, {});
  return graph.addOp(op::Invoke{number}, operands, types).results();
}

}  // namespace vmx::compiler
