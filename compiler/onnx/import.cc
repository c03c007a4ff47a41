// The model's boundary: its inputs and their symbols, its outputs and its metadata.

#include "compiler/onnx/import.h"

#include <fmt/ranges.h>

#include "compiler/onnx/importer.h"
#include "compiler/onnx/model/tensors.h"
#include "compiler/onnx/model/user_composites.h"
#include "compiler/onnx/values/containers.h"

namespace vmx::compiler {
namespace {

bool isAnonymous(const std::string& name) { return name.empty() || name == "?" || name == "None" || name == "-1"; }

class InputDeclarer {
 public:
  InputDeclarer(Graph& graph, const CompileOptions& options) : graph_(graph), options_(options) {}

  Signature::Input declare(const onnx::ValueInfoProto& info) {
    const std::string what = fmt::format("input '{}'", info.name());
    if (!info.type().has_tensor_type()) {
      throw UserError(ErrorKind::Unsupported, "{} is no tensor, sequence or optional", what);
    }
    const auto& type = info.type().tensor_type();
    if (!type.has_shape()) {
      throw UserError(ErrorKind::Unsupported, "{} has no declared rank; give it a shape, whose sizes may be unknown",
                      what);
    }
    Signature::Input input = {info.name(), importDType(type.elem_type(), what)};
    for (const auto& dim : type.shape().dim()) {
      const std::string name = isAnonymous(dim.dim_param()) ? "" : dim.dim_param();
      const bool isFixed = dim.has_dim_value() && dim.dim_value() >= 0;
      input.shape.push_back(isFixed ? dim.dim_value() : symbolFor(name, info.name(), input.shape.size()));
      input.dimNames.push_back(name);
    }
    return input;
  }

 private:
  Dim symbolFor(const std::string& name, const std::string& input, size_t axis) {
    const bool isShared = !name.empty() && !options_.ignoreDimNames;
    if (isShared && symbols_.contains(name)) return symbols_.at(name);

    const std::string origin = fmt::format("input '{}' axis {}", input, axis);
    const Dim symbol = graph_.scope().newSymbol(
        {.name = isShared ? name : fmt::format("{}[{}]", input, axis), .origin = origin, .isInput = true});
    symbols_[name] = symbol;
    if (const auto given = options_.dims.find(name); given != options_.dims.end()) {
      const auto [low, high] = given->second;
      if (low < 0 || low > high || low > kMaxElements) {
        throw UserError(ErrorKind::InvalidArgument, "the range {}..{} of '{}' holds no size", low, high, name);
      }
      const Message allowed = low == high ? Message("{}", low) : Message("{}..{}", low, high);
      graph_.require(both(isAtMost(low, symbol), isAtMost(symbol, high)),
                     {"{} ('{}') is {}, but the model was compiled for {}", origin, name, symbol, allowed});
    }
    return symbol;
  }

  Graph& graph_;
  const CompileOptions& options_;
  std::map<std::string, Dim> symbols_;
};

fb::MetadataT metadataOf(const onnx::ModelProto& model) {
  fb::MetadataT metadata;
  metadata.producer = model.producer_name();
  metadata.graph_name = model.graph().name();
  metadata.graph_description = model.graph().doc_string();
  metadata.domain = model.domain();
  metadata.description = model.doc_string();
  metadata.version = model.model_version();
  for (const auto& entry : model.metadata_props()) {
    fb::PropertyT& property = *metadata.properties.emplace_back(std::make_unique<fb::PropertyT>());
    property.key = entry.key();
    property.value = entry.value();
  }
  return metadata;
}

}  // namespace

ImportedModel importModel(const ModelSource& source, const CompileOptions& options, Graph& graph) {
  ModelFile file(source);
  mergeUserComposites(file, options.composites);
  const onnx::GraphProto& main = file.proto().graph();
  Importer importer(graph, file, options.externals);
  importer.checkSupport();

  Namespace names = importer.mainNamespace();
  importer.importInitializers(main, names);
  Signature signature = {.name = source.function};
  InputDeclarer inputs(graph, options);
  const DeclareTensor declare = [&](const onnx::ValueInfoProto& info) {
    const int number = static_cast<int>(signature.inputs.size());
    const Signature::Input& input = signature.inputs.emplace_back(inputs.declare(info));
    return graph.add(op::Parameter{number}, {}, {input.dtype, input.shape});
  };
  for (const onnx::ValueInfoProto& info : main.input()) {
    if (names.find(info.name()) != nullptr) continue;  // a weight that old models list as an input
    names.onnxValues[info.name()] = importInput(graph, info, declare);
  }

  importer.importNodes(main.node(), names);
  for (const onnx::ValueInfoProto& info : main.output()) {
    const OnnxValue* output = names.find(info.name());
    if (output == nullptr) throw UserError(ErrorKind::InvalidModel, "nothing computes the output '{}'", info.name());
    for (const auto& [name, tensor] : tensorsOfOutput(graph, info.name(), *output)) {
      graph.addOp(op::Output{static_cast<int>(signature.outputs.size()), tensor.rank}, {tensor.data}, {});
      signature.outputs.push_back(name);
    }
  }
  return {std::move(signature), metadataOf(file.proto())};
}

}  // namespace vmx::compiler
