// The model's boundary: its inputs and their symbols, its outputs and its metadata.

#include "compiler/onnx/import.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>

#include "compiler/ir/constants.h"
#include "compiler/onnx/importer.h"
#include "compiler/onnx/model/needed_nodes.h"
#include "compiler/onnx/model/tensors.h"
#include "compiler/onnx/model/user_composites.h"
#include "compiler/onnx/values/containers.h"

namespace vmx::compiler {
namespace {

bool isAnonymous(const std::string& name) { return name.empty() || name == "?" || name == "None" || name == "-1"; }

std::string lackOfRank(const Signature::Input& input) {
  return fmt::format("input '{0}' has no declared rank; give it a shape, as in --shape {0}=batch,3", input.name);
}

onnx::TensorShapeProto shapeFrom(const std::vector<std::string>& sizes) {
  onnx::TensorShapeProto shape;
  for (const std::string& size : sizes) {
    int64_t number = 0;
    const auto [end, error] = std::from_chars(size.data(), size.data() + size.size(), number);
    const bool isNumber = error == std::errc() && end == size.data() + size.size();
    isNumber ? shape.add_dim()->set_dim_value(number) : shape.add_dim()->set_dim_param(size);
  }
  return shape;
}

/// With the sizes that the options fix.
std::vector<Signature::DeclaredSize> declaredSizes(const onnx::TensorShapeProto& shape, const CompileOptions& options) {
  std::vector<Signature::DeclaredSize> sizes;
  for (const auto& dim : shape.dim()) {
    const auto given = options.dims.find(dim.dim_param());
    if (given != options.dims.end() && given->second.min == given->second.max) {
      sizes.push_back({given->second.min});
    } else {
      sizes.push_back({dim.has_dim_value() ? std::max<int64_t>(dim.dim_value(), -1) : -1, dim.dim_param()});
    }
  }
  return sizes;
}

class InputDeclarer {
 public:
  InputDeclarer(Graph& graph, const CompileOptions& options) : graph_(graph), options_(options) {}

  Signature::Input declare(const onnx::ValueInfoProto& info) {
    const std::string what = fmt::format("input '{}'", info.name());
    if (!info.type().has_tensor_type()) {
      throw UserError(ErrorKind::Unsupported, "{} is no tensor, sequence, optional or map", what);
    }
    const auto& type = info.type().tensor_type();
    const auto given = options_.shapes.find(info.name());
    const bool holdsStrings = type.elem_type() == onnx::TensorProto::STRING;
    Signature::Input input = {.name = info.name(),
                              .dtype = holdsStrings ? DType::I64 : importDType(type.elem_type(), what),
                              .meaning = {holdsStrings},
                              .hasNoRank = !type.has_shape() && given == options_.shapes.end()};
    if (input.hasNoRank && !options_.defersRanks) throw UserError(ErrorKind::Unsupported, "{}", lackOfRank(input));
    const onnx::TensorShapeProto shape = given != options_.shapes.end() ? shapeFrom(given->second) : type.shape();
    if (shape.dim_size() > kMaxRank) {
      throw UserError(ErrorKind::Unsupported, "{} has rank {}, but the limit is {}", what, shape.dim_size(), kMaxRank);
    }
    if (!input.hasNoRank) input.meaning.declared = declaredSizes(shape, options_);
    for (const auto& dim : shape.dim()) {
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
      const int64_t low = given->second.min;
      const int64_t high = given->second.max;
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

void importInputs(Importer& importer, Namespace& names, Signature& signature) {
  // Before this version every initializer had to be listed as an input, which therefore means nothing.
  constexpr int kFirstIrVersionWithDefaults = 4;
  Graph& graph = importer.graph();
  const onnx::ModelProto& model = importer.file().proto();
  InputDeclarer inputs(graph, importer.options());
  const DeclareTensor declare = [&](const onnx::ValueInfoProto& info) {
    const int number = static_cast<int>(signature.inputs.size());
    const Signature::Input& input = signature.inputs.emplace_back(inputs.declare(info));
    return graph.add(op::Parameter{number}, {}, {input.dtype, input.shape});
  };
  std::set<std::string> seen;
  for (const onnx::ValueInfoProto& info : model.graph().input()) {
    if (!seen.insert(info.name()).second || names.unsupported.contains(info.name())) continue;
    const OnnxValue* initializer = names.find(info.name());
    if (initializer == nullptr || importer.options().overridden.contains(info.name())) {
      names.onnxValues[info.name()] = importInput(graph, info, declare);
      signature.inputs.back().meaning.holdsKeys = info.type().has_map_type();
    } else if (model.ir_version() >= kFirstIrVersionWithDefaults) {
      const Value value = initializer->data;
      signature.initializers.push_back({info.name(),
                                        value.dtype(),
                                        value.shape(),
                                        std::vector<std::string>(value.rank()),
                                        {initializer->form.holdsStrings}});
      if (info.type().tensor_type().has_shape()) {
        signature.initializers.back().meaning.declared =
            declaredSizes(info.type().tensor_type().shape(), importer.options());
      }
    }
  }
}

void addOutput(const Importer& importer, const onnx::ValueInfoProto& info, const OnnxValue& output,
               Signature& signature) {
  Graph& graph = importer.graph();
  const size_t first = signature.outputs.size();
  for (const auto& [part, tensor] : tensorsOfOutput(graph, info.name(), output)) {
    graph.addOp(op::Output{static_cast<int>(signature.outputs.size()), tensor.rank}, {tensor.data}, {});
    signature.outputs.push_back({part, {tensor.form.holdsStrings}});
  }
  signature.outputs.back().meaning.holdsKeys = output.form.isMap;
  if (const auto& type = info.type().tensor_type(); type.has_shape()) {
    signature.outputs[first].meaning.declared = declaredSizes(type.shape(), importer.options());
  }
}

/// The body of a function that fails every run. Its outputs are scalars of their declared types.
void describeOnly(const Importer& importer, const Signature::Input& cause, Signature& signature) {
  Graph& graph = importer.graph();
  graph.addOp(op::Check{0, {"{}", lackOfRank(cause)}}, {}, {});
  for (const onnx::ValueInfoProto& info : importer.file().proto().graph().output()) {
    const int declared = info.type().tensor_type().elem_type();
    const bool holdsStrings = declared == onnx::TensorProto::STRING;
    OnnxValue output = scalar(graph,
                              holdsStrings        ? DType::I64
                              : isDType(declared) ? static_cast<DType>(declared)
                                                  : DType::F32,
                              0);
    output.form.holdsStrings = holdsStrings;
    addOutput(importer, info, output, signature);
  }
}

}  // namespace

ImportedModel importModel(const ModelSource& source, const CompileOptions& options, Graph& graph) {
  ModelFile file(source);
  mergeUserComposites(file, options.composites);
  removeUnneededNodes(file.proto());
  const onnx::GraphProto& main = file.proto().graph();
  Importer importer(graph, file, options);
  importer.checkSupport();

  Namespace names = importer.mainNamespace();
  importer.importInitializers(main, names);
  Signature signature = {.name = source.function};
  importInputs(importer, names, signature);
  if (const auto open = std::ranges::find_if(signature.inputs, &Signature::Input::hasNoRank);
      open != signature.inputs.end()) {
    describeOnly(importer, *open, signature);
    return {std::move(signature), metadataOf(file.proto())};
  }

  importer.importNodes(main.node(), names);
  for (const onnx::ValueInfoProto& info : main.output()) {
    const OnnxValue* output = names.find(info.name());
    if (output == nullptr) throw UserError(ErrorKind::InvalidModel, "nothing computes the output '{}'", info.name());
    addOutput(importer, info, *output, signature);
  }
  const auto holdsStrings = [](const auto& tensor) { return tensor.meaning.holdsStrings; };
  if (std::ranges::any_of(signature.inputs, holdsStrings) || std::ranges::any_of(signature.outputs, holdsStrings)) {
    signature.strings = importer.strings().texts();
  }
  return {std::move(signature), metadataOf(file.proto())};
}

}  // namespace vmx::compiler
