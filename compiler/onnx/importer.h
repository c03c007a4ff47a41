#pragma once

#include <map>
#include <string>
#include <unordered_map>
#include <unordered_set>

#include "compiler/onnx/model/model_file.h"
#include "compiler/onnx/model/string_table.h"
#include "compiler/onnx/values/variants.h"

namespace onnx {
class OpSchema;
}

namespace vmx::compiler {

/// The version of each domain; ONNX's own is "".
using Opsets = std::map<std::string, int>;

/// What the names in a graph or a function body stand for.
struct Namespace {
  Opsets opsets;
  const Namespace* outer = nullptr;
  std::unordered_map<std::string, OnnxValue> onnxValues;
  /// Why each of these names has no value. That matters only if something reads it.
  std::unordered_map<std::string, UserError> unsupported;

  /// Null if there is none. Throws for an unsupported one.
  const OnnxValue* find(const std::string& name) const;
};

/// Turns ONNX nodes into ops of a graph.
class Importer {
 public:
  using Nodes = google::protobuf::RepeatedPtrField<onnx::NodeProto>;

  Importer(Graph& graph, ModelFile& file, const CompileOptions& options);

  Graph& graph() const { return graph_; }
  ModelFile& file() const { return file_; }
  Variants& variants() { return variants_; }
  StringTable& strings() { return strings_; }
  const CompileOptions& options() const { return options_; }
  Namespace mainNamespace() const;
  bool leadsToHeavyWork(const onnx::NodeProto& node) const { return !afterHeavyWork_.contains(&node); }

  /// Fails with a list of all the model's operators that cannot be compiled.
  void checkSupport() const;
  void importInitializers(const onnx::GraphProto& graph, Namespace& names);
  void importNodes(const Nodes& nodes, Namespace& names);
  OnnxValues importSubgraph(const onnx::GraphProto& subgraph, const Namespace& outer, const OnnxValues& inputs);

  /// For lowerings: the tensor with its rank decided, or an empty value for an empty ONNX value.
  Value tensorOf(const OnnxValue& onnxValue);
  /// The symbols that hold the elements of an int64 tensor of fixed shape from here on. They are the same each time.
  std::vector<Dim> read(Value tensor, Interval range);

 private:
  /// Whatever tells what an operator does.
  struct Definition {
    std::string domain;
    int opset = 0;
    const onnx::OpSchema* schema = nullptr;
    const onnx::FunctionProto* localFunction = nullptr;
    const struct Operator* lowering = nullptr;
    const struct ValueOperator* valueLowering = nullptr;
    bool isExternal = false;

    bool isSupported() const;
  };

  Definition definitionOf(const onnx::NodeProto& node, const Opsets& opsets) const;
  /// Gives each size whose expression is nested very deep a symbol of its own, so that later ones stay quick to
  /// simplify.
  Value withShallowSizes(Value tensor);
  void importNode(const onnx::NodeProto& node, Namespace& names);
  OnnxValues lower(const onnx::NodeProto& node, const Namespace& names, const OnnxValues& onnxValues);
  OnnxValues lowerOnTensors(const onnx::NodeProto& node, const Definition& definition, const Namespace& names,
                            const OnnxValues& onnxValues);
  OnnxValues inlineFunction(const onnx::FunctionProto& function, const onnx::NodeProto& call,
                            const Definition& definition, const Opsets& opsets, const OnnxValues& inputs);

  Graph& graph_;
  ModelFile& file_;
  const CompileOptions& options_;
  StringTable strings_;
  std::unordered_set<const onnx::NodeProto*> afterHeavyWork_;
  std::map<std::tuple<std::string, std::string, std::string>, const onnx::FunctionProto*> functions_;
  Variants variants_{graph_};
  std::map<std::pair<uint32_t, int>, std::vector<Dim>> reads_;  // by the tensor's op and its number there
  int depth_ = 0;  // of the functions and subgraphs that are being imported
  size_t nodeCount_ = 0;
  int deepSizes_ = 0;
  std::string composite_;  // the user's composite whose nodes are being imported
  bool inSchemaFunction_ = false;
};

}  // namespace vmx::compiler
