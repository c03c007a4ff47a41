#include "compiler/onnx/model/tensors.h"

#include "compiler/ir/constants.h"

namespace vmx::compiler {
namespace {

/// The low `width` bytes of each number.
template <typename Numbers>
Blob narrowed(const Numbers& numbers, size_t width) {
  std::vector<std::byte> bytes(numbers.size() * width);
  for (int i = 0; i < numbers.size(); ++i) std::memcpy(&bytes[i * width], &numbers[i], width);
  return Blob::of(std::move(bytes));
}

Blob typedDataOf(const onnx::TensorProto& tensor, DType dtype) {
  switch (dtype) {
    case DType::F32: return narrowed(tensor.float_data(), 4);
    case DType::F64: return narrowed(tensor.double_data(), 8);
    case DType::I64: return narrowed(tensor.int64_data(), 8);
    case DType::U32:
    case DType::U64: return narrowed(tensor.uint64_data(), bytesOf(dtype));
    default: return narrowed(tensor.int32_data(), bytesOf(dtype));
  }
}

/// A byte for each of `count` elements that lie end to end, from the lowest bit on.
Blob unpacked(const Blob& packed, int64_t count, int bits) {
  std::vector<uint8_t> elements(count);
  for (int64_t i = 0; i < count; ++i) {
    const int64_t first = i * bits;
    unsigned window = packed.element<uint8_t>(first / 8);
    if (first % 8 + bits > 8) window |= unsigned{packed.element<uint8_t>(first / 8 + 1)} << 8;
    elements[i] = static_cast<uint8_t>((window >> (first % 8)) & ((1U << bits) - 1));
  }
  return Blob::of(std::move(elements));
}

Shape checkedShapeOf(const Graph& graph, const onnx::TensorProto& tensor) {
  Shape shape(tensor.dims().begin(), tensor.dims().end());
  if (std::ranges::any_of(tensor.dims(), [](int64_t size) { return size < 0 || size > kMaxElements; })) {
    graph.fail({"tensor '{}' has the shape {}", tensor.name(), shape});
  }
  return shape;
}

}  // namespace

DType importDType(int64_t number, std::string_view what) {
  if (isDType(number)) return static_cast<DType>(number);
  const bool isKnown = number > 0 && number <= onnx::TensorProto::DataType_MAX;
  throw UserError(isKnown ? ErrorKind::Unsupported : ErrorKind::InvalidModel,
                  "{} has the element type {}, which is not supported", what,
                  isKnown ? onnx::TensorProto::DataType_Name(static_cast<onnx::TensorProto::DataType>(number))
                          : std::to_string(number));
}

Value importStrings(Graph& graph, StringTable& table, const onnx::TensorProto& tensor) {
  const Shape shape = checkedShapeOf(graph, tensor);
  if (elementCount(shape) != tensor.string_data_size()) {
    graph.fail({"tensor '{}' of shape {} has {} strings", tensor.name(), shape, tensor.string_data_size()});
  }
  std::vector<int64_t> codes;
  for (const std::string& text : tensor.string_data()) codes.push_back(table.codeOf(text));
  return constant(graph, {DType::I64, shape}, Blob::of(std::move(codes)));
}

Value importReplacement(Graph& graph, const onnx::TensorProto& tensor, const GivenTensor& given) {
  const Type type = {importDType(tensor.data_type(), fmt::format("tensor '{}'", tensor.name())),
                     checkedShapeOf(graph, tensor)};
  const Shape shape(given.shape.begin(), given.shape.end());
  if (type != Type{given.dtype, shape}) {
    graph.fail({"the initializer '{}' is {}{}, but is given as {}{}", tensor.name(), nameOf(type.dtype), type.shape,
                nameOf(given.dtype), shape},
               ErrorKind::InvalidArgument);
  }
  return constant(graph, type, {*given.bytes, given.bytes});
}

Value importTensor(Graph& graph, ModelFile& file, const onnx::TensorProto& tensor) {
  const std::string what = fmt::format("tensor '{}'", tensor.name());
  const Type type = {importDType(tensor.data_type(), what), checkedShapeOf(graph, tensor)};
  const std::optional<Blob> raw = file.rawDataOf(tensor);
  const Blob data = raw ? *raw : typedDataOf(tensor, type.dtype);
  const Dim count = elementCount(type.shape);
  const int bits = bitsOf(type.dtype) == 6 && !raw ? 8 : bitsOf(type.dtype);  // int32_data does not pack 6 bits
  if (const Dim bytes = ceilDiv(count * bits, 8); bytes != std::ssize(data.bytes)) {
    graph.fail(
        {"{} of {}{} needs {} bytes, but has {}", what, nameOf(type.dtype), type.shape, bytes, data.bytes.size()});
  }
  return constant(graph, type, bits < 8 ? unpacked(data, count.constant(), bits) : data);
}

}  // namespace vmx::compiler
