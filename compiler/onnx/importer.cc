#include "compiler/onnx/importer.h"

#include <fmt/ranges.h>
#include <onnx/defs/schema.h>

#include <algorithm>

#include "compiler/ir/control.h"
#include "compiler/ir/scoped_origins.h"
#include "compiler/onnx/external.h"
#include "compiler/onnx/model/needed_nodes.h"
#include "compiler/onnx/model/runtime_schemas.h"
#include "compiler/onnx/model/schemas.h"
#include "compiler/onnx/model/sparse.h"
#include "compiler/onnx/model/tensors.h"
#include "compiler/onnx/model/user_composites.h"
#include "compiler/onnx/operators.h"
#include "compiler/onnx/temporarily.h"
#include "compiler/onnx/values/value_operators.h"

namespace vmx::compiler {
namespace {

constexpr int kOldestOpset = 7;
constexpr int kDeepestNesting = 64;
/// Nested functions, loops and branches multiply the work, so a small model could otherwise take for ever.
constexpr size_t kMostNodes = 1 << 20;

template <typename Imports>
Opsets withImports(Opsets opsets, const Imports& imports) {
  for (const onnx::OperatorSetIdProto& entry : imports) {
    opsets[canonicalDomain(entry.domain())] = static_cast<int>(std::clamp<int64_t>(entry.version(), 0, INT32_MAX));
  }
  return opsets;
}

/// A node without a name goes by its first output's.
std::string nameOf(const onnx::NodeProto& node) {
  return node.name().empty() && node.output_size() > 0 ? node.output(0) : node.name();
}

}  // namespace

const OnnxValue* Namespace::find(const std::string& name) const {
  if (const auto found = onnxValues.find(name); found != onnxValues.end()) return &found->second;
  if (const auto found = unsupported.find(name); found != unsupported.end()) throw UserError(found->second);
  return outer != nullptr ? outer->find(name) : nullptr;
}

Importer::Importer(Graph& graph, ModelFile& file, const CompileOptions& options)
    : graph_(graph), file_(file), options_(options), afterHeavyWork_(nodesAfterHeavyWork(file.proto().graph())) {
  for (const onnx::FunctionProto& function : file.proto().functions()) {
    functions_[{canonicalDomain(function.domain()), function.name(), function.overload()}] = &function;
  }
}

Namespace Importer::mainNamespace() const { return {.opsets = withImports({}, file_.proto().opset_import())}; }

bool Importer::Definition::isSupported() const {
  return isExternal || localFunction != nullptr || lowering != nullptr || valueLowering != nullptr ||
         (schema != nullptr && hasFunctionBody(*schema));
}

Importer::Definition Importer::definitionOf(const onnx::NodeProto& node, const Opsets& opsets) const {
  Definition definition = {.domain = canonicalDomain(node.domain())};
  if (const auto opset = opsets.find(definition.domain); opset != opsets.end()) definition.opset = opset->second;
  definition.isExternal = options_.externals.has && options_.externals.has(definition.domain, node.op_type());
  if (definition.isExternal) return definition;
  if (const auto local = functions_.find({definition.domain, node.op_type(), node.overload()});
      local != functions_.end()) {
    definition.localFunction = local->second;
    return definition;
  }
  definition.schema = onnx::OpSchemaRegistry::Schema(node.op_type(), definition.opset, definition.domain);
  if (definition.schema == nullptr) definition.schema = findRuntimeSchema(definition.domain, node.op_type());
  if (definition.domain.empty() && (definition.schema == nullptr || definition.opset > newestOpset())) {
    definition.schema = nullptr;
    return definition;
  }
  if (definition.schema == nullptr) return definition;
  definition.valueLowering = findValueOperator(definition.domain, node.op_type());
  definition.lowering = findOperator(definition.domain, node.op_type());
  return definition;
}

void Importer::checkSupport() const {
  const Opsets main = mainNamespace().opsets;
  if (const auto own = main.find(""); own != main.end() && own->second > newestOpset()) {
    throw UserError(ErrorKind::Unsupported, "the model has opset {}, but the newest supported is {}", own->second,
                    newestOpset());
  }

  std::map<std::string, std::vector<std::string>> missing;
  const std::function<void(const Nodes&, const Opsets&)> search = [&](const Nodes& nodes, const Opsets& opsets) {
    for (const onnx::NodeProto& node : nodes) {
      const Definition definition = definitionOf(node, opsets);
      // Before opset 7, operators broadcast by an attribute, and some had other meanings.
      const bool isOutdated = definition.domain.empty() && definition.opset < kOldestOpset &&
                              definition.schema != nullptr &&
                              definition.schema != onnx::OpSchemaRegistry::Schema(node.op_type(), kOldestOpset, "");
      if (!definition.isSupported() || isOutdated) {
        const std::string prefix = definition.domain.empty() ? "" : definition.domain + ".";
        missing[fmt::format("{}{} (opset {})", prefix, node.op_type(), definition.opset)].push_back(
            fmt::format("'{}'", nameOf(node)));
      }
      for (const onnx::AttributeProto& attribute : node.attribute()) search(attribute.g().node(), opsets);
    }
  };
  search(file_.proto().graph().node(), main);
  for (const auto& [key, function] : functions_) search(function->node(), withImports(main, function->opset_import()));
  if (missing.empty()) return;

  constexpr size_t kNodesShown = 5;
  std::string list;
  for (const auto& [name, nodes] : missing) {
    list += fmt::format("\n  {}: node{} {}", name, nodes.size() > 1 ? "s" : "",
                        fmt::join(std::span(nodes).first(std::min(nodes.size(), kNodesShown)), ", "));
    if (nodes.size() > kNodesShown) list += fmt::format(" and {} more", nodes.size() - kNodesShown);
  }
  throw UserError(ErrorKind::Unsupported, "the model uses operators that are not supported:{}", list);
}

void Importer::importInitializers(const onnx::GraphProto& graph, Namespace& names) {
  for (const onnx::TensorProto& tensor : graph.initializer()) {
    if (const auto given = options_.initializers.find(tensor.name()); given != options_.initializers.end()) {
      names.onnxValues[tensor.name()] = importReplacement(graph_, tensor, given->second);
      continue;
    }
    const bool holdsStrings = tensor.data_type() == onnx::TensorProto::STRING;
    try {
      const Value value = holdsStrings ? importStrings(graph_, strings_, tensor) : importTensor(graph_, file_, tensor);
      (names.onnxValues[tensor.name()] = value).form.holdsStrings = holdsStrings;
    } catch (const UserError& error) {
      if (error.kind() != ErrorKind::Unsupported) throw;
      names.unsupported.emplace(tensor.name(), error);
    }
  }
  for (const onnx::SparseTensorProto& tensor : graph.sparse_initializer()) {
    names.onnxValues[tensor.values().name()] = importSparseTensor(graph_, file_, tensor);
  }
}

void Importer::importNodes(const Nodes& nodes, Namespace& names) {
  if (depth_ > kDeepestNesting) {
    graph_.fail({"functions and subgraphs are nested more than {} deep", kDeepestNesting}, ErrorKind::Unsupported);
  }
  const Temporarily deeper(depth_, depth_ + 1);
  const ScopedOrigins outer(graph_, graph_.origins());
  if (nodeCount_ += nodes.size(); nodeCount_ > kMostNodes) {
    graph_.fail({"the model and its functions and subgraphs expand to more than {} nodes", kMostNodes},
                ErrorKind::Unsupported);
  }
  for (const onnx::NodeProto* node : inOrderOfUse(nodes)) {
    if (!inSchemaFunction_) {
      const std::string name = nameOf(*node);
      graph_.setOrigins({graph_.newOrigin({name, fmt::format("node '{}' ({})", name, node->op_type()), composite_})});
    }
    try {
      importNode(*node, names);
    } catch (const SizeOverflow& overflow) {
      graph_.fail({"{}", overflow.what()});
    }
  }
}

OnnxValues Importer::importSubgraph(const onnx::GraphProto& subgraph, const Namespace& outer,
                                    const OnnxValues& inputs) {
  Namespace names = {.opsets = outer.opsets, .outer = &outer};
  importInitializers(subgraph, names);
  const Message mismatch("its graph '{}' has {} inputs, but is given {}", subgraph.name(), subgraph.input_size(),
                         inputs.size());
  if (subgraph.input_size() < std::ssize(inputs)) graph_.fail(mismatch);
  for (int i = 0; i < subgraph.input_size(); ++i) {
    const std::string& name = subgraph.input(i).name();
    if (i < std::ssize(inputs)) {
      names.onnxValues[name] = inputs[i];
    } else if (!names.onnxValues.contains(name)) {  // old models list their weights as inputs
      graph_.fail(mismatch);
    }
  }
  importNodes(subgraph.node(), names);
  OnnxValues outputs;
  for (const onnx::ValueInfoProto& info : subgraph.output()) {
    const OnnxValue* output = names.find(info.name());
    if (output == nullptr || !*output) graph_.fail({"nothing computes the output '{}' of its graph", info.name()});
    outputs.push_back(*output);
  }
  return outputs;
}

Value Importer::tensorOf(const OnnxValue& onnxValue) {
  if (!onnxValue.isTensor()) graph_.fail("it takes a tensor, but is given a sequence, an optional or a map");
  if (!onnxValue) return {};
  const int padding = onnxValue.data.rank() - variants_.decide(onnxValue.rank, onnxValue.form.ranks);
  if (padding == 0) return onnxValue.data;
  return reindex(onnxValue.data, slice(onnxValue.data.shape(), padding),
                 [&](const Index& at) { return join(Index(padding), at); });
}

std::vector<Dim> Importer::read(Value tensor, Interval range) {
  std::vector<Dim>& symbols = reads_[{tensor.op().id, tensor.number()}];
  while (std::ssize(symbols) < tensor.count().constant()) {
    symbols.push_back(newSymbol(graph_, range));
  }
  graph_.addOp(op::Read{symbols}, {tensor}, {});  // adds nothing if an earlier one is in reach
  return symbols;
}

Value Importer::withShallowSizes(Value tensor) {
  constexpr int kDeepestSize = 64;
  constexpr int kMostDeepSizes = 16;
  Shape shape = tensor.shape();
  for (Dim& size : shape) {
    if (size.isConstant() || size.node()->depth <= kDeepestSize || ++deepSizes_ > kMostDeepSizes) continue;
    size = read(fromSizes(graph_, {size}), kSizeRange)[0];
  }
  return shape == tensor.shape() ? tensor : reindex(tensor, shape, graph_.scope().indices(shape));
}

void Importer::importNode(const onnx::NodeProto& node, Namespace& names) {
  OnnxValues inputs;
  for (const std::string& name : node.input()) {
    const OnnxValue* input = names.find(name);
    if (!name.empty() && input == nullptr) graph_.fail({"nothing before it computes its input '{}'", name});
    inputs.push_back(name.empty() ? OnnxValue() : *input);
  }
  const OnnxValues outputs = variants_.lower([&] {
    OnnxValues wanted = lower(node, names, inputs);
    wanted.resize(node.output_size());
    for (int i = 0; i < node.output_size(); ++i) {
      if (node.output(i).empty()) wanted[i] = {};
    }
    return wanted;
  });
  for (int i = 0; i < node.output_size(); ++i) {
    if (!outputs[i] && !node.output(i).empty()) {
      const std::string why = graph_.located({"its output {} is not supported", i}).toString();
      names.unsupported.emplace(node.output(i), UserError(ErrorKind::Unsupported, "{}", why));
    }
    if (outputs[i] && !names.onnxValues.emplace(node.output(i), outputs[i]).second) {
      graph_.fail({"the name '{}' is defined twice", node.output(i)});
    }
  }
}

OnnxValues Importer::lower(const onnx::NodeProto& node, const Namespace& names, const OnnxValues& onnxValues) {
  const Definition definition = definitionOf(node, names.opsets);
  if (!definition.isSupported()) {
    graph_.fail({"it needs the operator {}, which is not supported", node.op_type()}, ErrorKind::Unsupported);
  }
  if (definition.localFunction != nullptr) {
    const Temporarily within(composite_, isComposite(*definition.localFunction) ? node.op_type() : composite_);
    return inlineFunction(*definition.localFunction, node, definition, names.opsets, onnxValues);
  }
  if (definition.schema != nullptr) checkAgainstSchema(graph_, *definition.schema, node, onnxValues);
  const bool hasStrings = std::ranges::any_of(onnxValues, [](const OnnxValue& x) { return x.form.holdsStrings; });
  const bool hasMaps = std::ranges::any_of(onnxValues, [](const OnnxValue& x) { return x.form.isMap; });
  const bool takesThem = definition.valueLowering != nullptr ? definition.valueLowering->takesStringsAndMaps
                                                             : definition.lowering != nullptr;
  if ((hasStrings || hasMaps) && !takesThem) {
    graph_.fail({"it is not supported on {}", hasMaps ? "maps" : "strings"}, ErrorKind::Unsupported);
  }
  if (definition.valueLowering == nullptr) return lowerOnTensors(node, definition, names, onnxValues);
  return definition.valueLowering->lower(
      ValueNode(*this, node, definition.schema, definition.opset, names, onnxValues));
}

OnnxValues Importer::lowerOnTensors(const onnx::NodeProto& node, const Definition& definition, const Namespace& names,
                                    const OnnxValues& onnxValues) {
  std::vector<Value> inputs;
  std::vector<bool> holdStrings;
  for (const OnnxValue& onnxValue : onnxValues) {
    inputs.push_back(tensorOf(onnxValue));
    holdStrings.push_back(onnxValue.form.holdsStrings);
  }
  auto asOnnxValues = [](const std::vector<Value>& values) { return OnnxValues(values.begin(), values.end()); };
  if (definition.isExternal)
    return asOnnxValues(importExternal(graph_, options_.externals, definition.domain, node, inputs));
  if (definition.schema != nullptr) checkInputTypes(graph_, *definition.schema, node, inputs, holdStrings);
  if (definition.lowering != nullptr) {
    const Results results =
        definition.lowering->lower(Node(*this, node, definition.schema, definition.opset, inputs, holdStrings));
    OnnxValues outputs;
    for (const Value result : results.values) {
      const size_t number = outputs.size();
      outputs.emplace_back(result ? withShallowSizes(result) : result).form.holdsStrings =
          result &&
          ((number == 0 && results.startsWithStrings) || givesStrings(*definition.schema, number, holdStrings));
    }
    return outputs;
  }
  const Temporarily expanding(inSchemaFunction_, true);
  const onnx::FunctionProto body = functionBodyOf(graph_, *definition.schema, definition.opset, node, inputs);
  return inlineFunction(body, node, definition, names.opsets, asOnnxValues(inputs));
}

OnnxValues Importer::inlineFunction(const onnx::FunctionProto& function, const onnx::NodeProto& call,
                                    const Definition& definition, const Opsets& opsets, const OnnxValues& inputs) {
  Namespace names = {.opsets = withImports(opsets, function.opset_import())};
  for (int i = 0; i < function.input_size(); ++i) {
    names.onnxValues[function.input(i)] = i < std::ssize(inputs) ? inputs[i] : OnnxValue();
  }
  importNodes(bindAttributes(function, call, definition.schema), names);
  OnnxValues outputs;
  for (const std::string& name : function.output()) outputs.push_back(names.onnxValues[name]);
  return outputs;
}

}  // namespace vmx::compiler
