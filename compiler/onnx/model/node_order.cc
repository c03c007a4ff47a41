#include "compiler/onnx/model/node_order.h"

namespace vmx::compiler {

Names namesUsedBy(const onnx::NodeProto& node) {
  Names used(node.input().begin(), node.input().end());
  for (const onnx::AttributeProto& attribute : node.attribute()) {
    const onnx::GraphProto& graph = attribute.g();
    Names outer;
    for (const onnx::ValueInfoProto& output : graph.output()) outer.insert(output.name());
    for (const onnx::NodeProto& inner : graph.node()) outer.merge(namesUsedBy(inner));
    for (const onnx::NodeProto& inner : graph.node()) {
      for (const std::string& output : inner.output()) outer.erase(output);
    }
    for (const onnx::ValueInfoProto& input : graph.input()) outer.erase(input.name());
    for (const onnx::TensorProto& weight : graph.initializer()) outer.erase(weight.name());
    used.merge(outer);
  }
  used.erase("");
  return used;
}

std::vector<const onnx::NodeProto*> inOrderOfUse(const Importer::Nodes& nodes) {
  std::unordered_map<std::string_view, int> makers;
  for (int i = 0; i < nodes.size(); ++i) {
    for (const std::string& output : nodes[i].output()) makers.emplace(output, i);
  }

  std::vector<const onnx::NodeProto*> order;
  std::vector<bool> isSeen(nodes.size());
  std::vector<std::pair<int, Names>> waiting;  // nodes, each with the names that are yet to be looked at
  auto visit = [&](int number) {
    if (!isSeen[number]) waiting.emplace_back(number, namesUsedBy(nodes[number]));
    isSeen[number] = true;
  };
  for (int i = 0; i < nodes.size(); ++i) {
    for (visit(i); !waiting.empty();) {
      auto& [number, names] = waiting.back();
      if (names.empty()) {
        order.push_back(&nodes[number]);
        waiting.pop_back();
      } else if (const auto maker = makers.find(names.extract(names.begin()).value()); maker != makers.end()) {
        visit(maker->second);
      }
    }
  }
  return order;
}

}  // namespace vmx::compiler
