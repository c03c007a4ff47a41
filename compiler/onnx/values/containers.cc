#include "compiler/onnx/values/containers.h"

#include <onnx/onnx_pb.h>

#include <bit>

#include "compiler/ir/arithmetic.h"
#include "compiler/ir/constants.h"
#include "compiler/ir/control.h"
#include "compiler/ir/views.h"

namespace vmx::compiler {
namespace {

constexpr const char* kTableSuffix = " (table)";
constexpr const char* kPresentSuffix = " (present)";
constexpr const char* kKeysSuffix = " (keys)";
constexpr int kLargestUndeclaredRank = 8;

/// A size of -1 is unknown.
onnx::ValueInfoProto tensorInfo(const std::string& name, int dtype, const std::vector<int64_t>& sizes) {
  onnx::ValueInfoProto info;
  info.set_name(name);
  auto& type = *info.mutable_type()->mutable_tensor_type();
  type.set_elem_type(dtype);
  onnx::TensorShapeProto& shape = *type.mutable_shape();
  for (const int64_t size : sizes) shape.add_dim()->set_dim_value(size);
  return info;
}

void checkTable(const OnnxValue& sequence) {
  Graph& graph = sequence.table.graph();
  const int lowest = std::countr_zero(sequence.form.ranks);
  const int highest = sequence.form.largestRank();
  // In float64 the product of the sizes cannot overflow, and is exact for any tensor that fits in memory.
  const Value table = cast(sequence.table, DType::F64);
  const Value start = pick(table, 1, OnnxValue::kStartColumn);
  const Value rank = pick(table, 1, OnnxValue::kRankColumn);
  const Value sizes = slice(table, 1, OnnxValue::kColumns - kMaxRank, kMaxRank);
  const Value isPadding = cast(iota(graph, sizes.shape(), 1), DType::F64) + unsqueeze(rank, {1}) < kMaxRank;
  const Value isSize = (sizes >= 0) & (sizes <= static_cast<double>(kMaxElements)) & (~isPadding | equal(sizes, 1));
  const Value end = start + reduce(ScalarOp::Mul, sizes, {1}, false);
  const Value fits =
      (rank >= lowest) & (rank <= highest) & (start >= 0) & (end <= fromSize(graph, sequence.data.size(0), DType::F64));
  const Value faults = sum(cast(~(isSize & unsqueeze(fits, {1})), DType::I64), {0, 1}, false);
  const Message ranks = lowest == highest ? Message("{}", lowest) : Message("{} to {}", lowest, highest);
  graph.require(isEqual(readNumber(faults, {}), 0),
                {"each tensor of the sequence must have rank {} and lie within its elements", ranks});
}

OnnxValue importSequence(const std::string& name, const onnx::TypeProto& element, const DeclareTensor& declare) {
  const int rank = element.tensor_type().shape().dim_size();
  if (!element.has_tensor_type() || rank > kMaxRank) {
    throw UserError(ErrorKind::Unsupported, "input '{}' may hold only tensors, of rank {} or less", name, kMaxRank);
  }
  OnnxValue sequence;
  sequence.data = declare(tensorInfo(name, element.tensor_type().elem_type(), {-1}));
  sequence.table = declare(tensorInfo(name + kTableSuffix, onnx::TensorProto::INT64, {-1, OnnxValue::kColumns}));
  sequence.form = {.dtype = sequence.data.dtype(),
                   .ranks = element.tensor_type().has_shape() ? only(rank) : only(kLargestUndeclaredRank + 1) - 1,
                   .isSequence = true};
  checkTable(sequence);
  return sequence;
}

/// Its sizes lose their names, since they mean nothing when it is missing.
OnnxValue importOptionalTensor(const std::string& name, const onnx::TypeProto& type, const DeclareTensor& declare) {
  onnx::ValueInfoProto info;
  info.set_name(name);
  *info.mutable_type() = type;
  if (type.tensor_type().has_shape()) {
    for (auto& dim : *info.mutable_type()->mutable_tensor_type()->mutable_shape()->mutable_dim()) dim.clear_dim_param();
  }
  return declare(info);
}

bool isOfStrings(const onnx::TypeProto& type) { return type.tensor_type().elem_type() == onnx::TensorProto::STRING; }

OnnxValue importMap(const std::string& name, const onnx::TypeProto::Map& type, const DeclareTensor& declare) {
  OnnxValue map = declare(tensorInfo(name, type.value_type().tensor_type().elem_type(), {-1}));
  map.keys = declare(tensorInfo(name + kKeysSuffix, type.key_type(), {-1}));
  map.keys = conform(map.keys, map.data.shape(), fmt::format("input '{}{}'", name, kKeysSuffix));
  map.form.holdsStrings = isOfStrings(type.value_type());
  map.form.isMap = true;
  map.form.hasStringKeys = type.key_type() == onnx::TensorProto::STRING;
  return map;
}

}  // namespace

OnnxValue importInput(Graph& graph, const onnx::ValueInfoProto& info, const DeclareTensor& declare) {
  if (info.type().has_map_type()) return importMap(info.name(), info.type().map_type(), declare);
  const bool isOptional = info.type().has_optional_type();
  const onnx::TypeProto& type = isOptional ? info.type().optional_type().elem_type() : info.type();
  if (!isOptional && !type.has_sequence_type()) {
    OnnxValue tensor = declare(info);
    tensor.form.holdsStrings = isOfStrings(type);
    return tensor;
  }
  if (isOfStrings(type) || isOfStrings(type.sequence_type().elem_type())) {
    throw UserError(ErrorKind::Unsupported, "input '{}' is a sequence or an optional of strings", info.name());
  }

  const DeclareTensor declarePart = [&](const onnx::ValueInfoProto& part) {
    graph.setOrigins({});
    const Value value = declare(part);
    graph.setOrigins({graph.newOrigin({info.name(), fmt::format("input '{}'", info.name())})});
    return value;
  };
  OnnxValue onnxValue = type.has_sequence_type()
                            ? importSequence(info.name(), type.sequence_type().elem_type(), declarePart)
                            : importOptionalTensor(info.name(), type, declarePart);
  if (isOptional) {
    onnxValue.form.isOptional = true;
    const Value isPresent = declarePart(tensorInfo(info.name() + kPresentSuffix, onnx::TensorProto::BOOL, {}));
    onnxValue.isPresent = isNot(isEqual(readNumber(cast(isPresent, DType::I64), {}), 0));
  }
  graph.setOrigins({});
  return onnxValue;
}

std::vector<NamedTensor> tensorsOfOutput(Graph& graph, const std::string& name, const OnnxValue& output) {
  std::vector<NamedTensor> tensors = {{name, output.data ? output : scalar(graph, output.form.dtype, 0)}};
  if (output.form.isSequence) {
    const OnnxValue sequence = packed(graph, output);
    tensors = {{name, sequence.data}, {name + kTableSuffix, sequence.table}};
  }
  if (output.form.isMap) {
    tensors.push_back({name + kKeysSuffix, output.keys});
    tensors.back().tensor.form.holdsStrings = output.form.hasStringKeys;
  }
  if (output.form.isOptional)
    tensors.push_back({name + kPresentSuffix, fromSize(graph, output.isPresent, DType::Bool)});
  return tensors;
}

}  // namespace vmx::compiler
