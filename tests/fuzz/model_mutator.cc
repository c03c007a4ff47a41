// Changes to a model's bytes mostly break its encoding. These change what it says: one size, type, attribute, operator,
// edge or constant at a time.

#include <onnx/defs/schema.h>
#include <onnx/onnx_pb.h>

#include <array>
#include <cstring>
#include <limits>
#include <random>

#include "compiler/onnx/model/runtime_schemas.h"
#include "tests/fuzz/fuzzer.h"

namespace {

class Mutator {
 public:
  explicit Mutator(unsigned seed) : random_(seed) {}

  int below(int end) { return static_cast<int>(random_() % end); }

  void change(onnx::ModelProto& model) {
    if (below(20) == 0 && model.opset_import_size() > 0) {
      anyOf(*model.mutable_opset_import()).set_version(7 + below(20));
    } else {
      change(*model.mutable_graph());
    }
  }

 private:
  template <typename List>
  List::value_type& anyOf(List& list) {
    return list.empty() ? *list.Add() : list[below(list.size())];
  }

  int64_t integer() {
    constexpr std::array<int64_t, 9> kEdges = {17,        65,        1000,      1 << 20,  INT32_MAX,
                                               1LL << 32, 1LL << 48, 1LL << 62, INT64_MAX};
    if (below(4) != 0) return below(12) - 3;
    const int64_t edge = kEdges[below(kEdges.size())];
    return below(3) == 0 ? -edge - below(2) : edge;
  }

  float real() {
    using Limits = std::numeric_limits<float>;
    constexpr std::array kEdges = {0.5F, 1e-30F, 1e30F, Limits::infinity(), -Limits::infinity(), Limits::quiet_NaN()};
    return below(2) == 0 ? static_cast<float>(integer()) : kEdges[below(kEdges.size())];
  }

  int dtype() { return 1 + below(onnx::TensorProto::DataType_MAX); }

  /// Drops the last item, adds one or changes one.
  template <typename List>
  void changeList(List& list, const auto& changeItem) {
    const int choice = below(6);
    if (choice == 0 && !list.empty()) {
      list.RemoveLast();
    } else {
      changeItem(choice == 1 ? *list.Add() : anyOf(list));
    }
  }

  void change(onnx::GraphProto& graph) {
    const int choice = below(10);
    if (choice < 3 && graph.input_size() > 0) return change(*anyOf(*graph.mutable_input()).mutable_type());
    if (choice < 5 && graph.initializer_size() > 0) return change(anyOf(*graph.mutable_initializer()));
    if (graph.node_size() > 0) change(anyOf(*graph.mutable_node()), graph);
  }

  void change(onnx::TypeProto& type) {
    if (type.has_sequence_type()) return change(*type.mutable_sequence_type()->mutable_elem_type());
    if (type.has_optional_type()) return change(*type.mutable_optional_type()->mutable_elem_type());
    onnx::TypeProto::Tensor& tensor = *type.mutable_tensor_type();
    if (below(6) == 0) return tensor.set_elem_type(dtype());
    changeList(*tensor.mutable_shape()->mutable_dim(), [&](onnx::TensorShapeProto::Dimension& dim) {
      below(2) == 0 ? dim.set_dim_value(integer()) : dim.set_dim_param(std::string(below(3), 'n'));
    });
  }

  void change(onnx::TensorProto& tensor) {
    const bool isInteger = tensor.data_type() == onnx::TensorProto::INT64;
    const int width = isInteger ? 8 : 4;
    std::string& raw = *tensor.mutable_raw_data();
    if (below(4) == 0 && (isInteger || tensor.data_type() == onnx::TensorProto::FLOAT)) {
      changeList(*tensor.mutable_dims(), [&](int64_t& size) { size = below(5); });
      uint64_t count = 1;
      for (const int64_t size : tensor.dims()) count *= size;
      raw.resize(count % 1024 * width);
    } else if (std::ssize(raw) >= width) {
      const int64_t whole = integer();
      const float fraction = real();
      char* const element = raw.data() + int64_t{width} * below(static_cast<int>(raw.size()) / width);
      std::memcpy(element, isInteger ? static_cast<const void*>(&whole) : &fraction, width);
    }
  }

  void change(onnx::NodeProto& node, onnx::GraphProto& graph) {
    static const std::vector<onnx::OpSchema> kSchemas = onnx::OpSchemaRegistry::get_all_schemas();
    switch (below(10)) {
      case 0: return node.set_op_type(kSchemas[below(static_cast<int>(kSchemas.size()))].Name());
      case 1: return changeList(*node.mutable_input(), [&](std::string& name) { name = anyNameIn(graph); });
      case 2: return changeList(*node.mutable_output(), [&](std::string& name) { name = newOutputOf(graph); });
      case 3:
      case 4: return addAttribute(node);
      default:
        if (node.attribute_size() > 0) change(anyOf(*node.mutable_attribute()));
    }
  }

  std::string anyNameIn(onnx::GraphProto& graph) {
    switch (below(4)) {
      case 0: return "";
      case 1: return graph.initializer_size() > 0 ? anyOf(*graph.mutable_initializer()).name() : "";
      case 2: return anyOf(*anyOf(*graph.mutable_node()).mutable_output());
      default: return graph.input_size() > 0 ? anyOf(*graph.mutable_input()).name() : "";
    }
  }

  std::string newOutputOf(onnx::GraphProto& graph) {
    std::string name = "output" + std::to_string(below(1000));
    graph.add_output()->set_name(name);
    return name;
  }

  void addAttribute(onnx::NodeProto& node) {
    const onnx::OpSchema* schema = onnx::OpSchemaRegistry::Schema(node.op_type(), node.domain());
    if (schema == nullptr) schema = vmx::compiler::findRuntimeSchema(node.domain(), node.op_type());
    if (schema == nullptr || schema->attributes().empty()) return;
    auto declared = schema->attributes().begin();
    std::advance(declared, below(static_cast<int>(schema->attributes().size())));
    onnx::AttributeProto& attribute = *node.add_attribute();
    attribute.set_name(declared->first);
    attribute.set_type(declared->second.type);
    for (int times = 1 + below(4); times > 0; --times) change(attribute);
  }

  void change(onnx::AttributeProto& attribute) {
    switch (attribute.type()) {
      case onnx::AttributeProto::INT: return attribute.set_i(integer());
      case onnx::AttributeProto::FLOAT: return attribute.set_f(real());
      case onnx::AttributeProto::INTS: return changeList(*attribute.mutable_ints(), [&](int64_t& i) { i = integer(); });
      case onnx::AttributeProto::FLOATS: return changeList(*attribute.mutable_floats(), [&](float& f) { f = real(); });
      case onnx::AttributeProto::TENSOR: return change(*attribute.mutable_t());
      case onnx::AttributeProto::GRAPH: return change(*attribute.mutable_g());
      case onnx::AttributeProto::STRING: {
        std::string& text = *attribute.mutable_s();
        const size_t size = text.size();
        text.resize(size + 16);
        return text.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(text.data()), size, text.size()));
      }
      default: return;
    }
  }

  std::mt19937 random_;
};

}  // namespace

size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t maxSize, unsigned seed) {
  Mutator mutator(seed);
  onnx::ModelProto model;
  if (mutator.below(5) != 0 && model.ParseFromArray(data, static_cast<int>(size))) {
    mutator.change(model);
    if (model.SerializeToArray(data, static_cast<int>(maxSize))) return model.ByteSizeLong();
  }
  return LLVMFuzzerMutate(data, size, maxSize);
}
