#include "compiler/onnx/model/needed_nodes.h"

#include <algorithm>
#include <array>

namespace vmx::compiler {
namespace {

using NodeSet = std::unordered_set<const onnx::NodeProto*>;

/// The nodes that the values of these names are computed from.
NodeSet nodesBehind(const Importer::Nodes& nodes, const Names& names) {
  std::unordered_multimap<std::string_view, const onnx::NodeProto*> makers;
  for (const onnx::NodeProto& node : nodes) {
    for (const std::string& output : node.output()) makers.emplace(output, &node);
  }
  NodeSet found;
  for (std::vector<std::string_view> pending(names.begin(), names.end()); !pending.empty();) {
    auto [maker, end] = makers.equal_range(pending.back());
    pending.pop_back();
    for (; maker != end; ++maker) {
      if (found.insert(maker->second).second)
        std::ranges::copy(namesUsedBy(*maker->second), std::back_inserter(pending));
    }
  }
  return found;
}

/// Keeps the order of the others, and their addresses.
template <typename T>
void removeIf(google::protobuf::RepeatedPtrField<T>& list, const auto& goes) {
  int kept = 0;
  for (int i = 0; i < list.size(); ++i) {
    if (!goes(list[i])) list.SwapElements(kept++, i);
  }
  list.DeleteSubrange(kept, list.size() - kept);
}

void keepNeeded(Importer::Nodes& nodes, const Names& outputs);

void keepNeeded(onnx::GraphProto& graph) {
  Names outputs;
  for (const onnx::ValueInfoProto& output : graph.output()) outputs.insert(output.name());
  keepNeeded(*graph.mutable_node(), outputs);
}

void keepNeeded(Importer::Nodes& nodes, const Names& outputs) {
  for (onnx::NodeProto& node : nodes) {
    for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
      if (attribute.has_g()) keepNeeded(*attribute.mutable_g());
    }
  }
  const NodeSet needed = nodesBehind(nodes, outputs);
  removeIf(nodes, [&](const onnx::NodeProto& node) { return !needed.contains(&node); });
}

void listOperators(const Importer::Nodes& nodes, std::vector<std::string>& types) {
  for (const onnx::NodeProto& node : nodes) {
    types.push_back(node.op_type());
    for (const onnx::AttributeProto& attribute : node.attribute()) listOperators(attribute.g().node(), types);
  }
}

bool isHeavy(const onnx::NodeProto& node) {
  constexpr auto kWords = std::to_array({"MatMul", "Gemm", "Conv", "Einsum", "Attention", "LSTM", "GRU", "RNN"});
  return !node.domain().empty() || std::ranges::any_of(kWords, [&](const char* word) {
    return node.op_type().find(word) != std::string::npos;
  }) || std::ranges::any_of(node.attribute(), &onnx::AttributeProto::has_g);
}

}  // namespace

void removeUnneededNodes(onnx::ModelProto& model) {
  keepNeeded(*model.mutable_graph());
  std::unordered_multimap<std::string, onnx::FunctionProto*> uncalled;
  for (onnx::FunctionProto& function : *model.mutable_functions()) uncalled.emplace(function.name(), &function);
  std::unordered_set<const onnx::FunctionProto*> called;
  std::vector<std::string> pending;
  for (listOperators(model.graph().node(), pending); !pending.empty();) {
    const std::string type = std::move(pending.back());
    pending.pop_back();
    while (const auto entry = uncalled.extract(type)) {
      onnx::FunctionProto& function = *entry.mapped();
      keepNeeded(*function.mutable_node(), {function.output().begin(), function.output().end()});
      listOperators(function.node(), pending);
      called.insert(&function);
    }
  }
  removeIf(*model.mutable_functions(),
           [&](const onnx::FunctionProto& function) { return !called.contains(&function); });
}

NodeSet nodesAfterHeavyWork(const onnx::GraphProto& graph) {
  Names operands;
  for (const onnx::NodeProto& node : graph.node()) {
    if (isHeavy(node)) operands.merge(namesUsedBy(node));
  }
  const NodeSet before = nodesBehind(graph.node(), operands);
  NodeSet after;
  for (const onnx::NodeProto& node : graph.node()) {
    if (!before.contains(&node)) after.insert(&node);
  }
  return after;
}

}  // namespace vmx::compiler
