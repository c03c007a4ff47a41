#include "compiler/ir/constants.h"

#include <fmt/format.h>

#include <algorithm>

#include "compiler/ir/arithmetic.h"
#include "compiler/ir/views.h"

namespace vmx::compiler {
namespace {

Blob encodeIntegers(DType dtype, const std::vector<Dim>& elements) {
  const size_t width = bytesOf(dtype);
  std::vector<std::byte> bytes(elements.size() * width);
  for (size_t i = 0; i < elements.size(); ++i) {
    int64_t value = elements[i].constant();
    if (bitsOf(dtype) < 8) value &= (int64_t{1} << bitsOf(dtype)) - 1;
    std::memcpy(&bytes[i * width], &value, width);
  }
  return Blob::of(std::move(bytes));
}

}  // namespace

Value constant(Graph& graph, Type type, Blob data) {
  VMX_ASSERT(elementCount(type.shape) * bytesOf(type.dtype) == static_cast<int64_t>(data.bytes.size()));
  return graph.add(op::Constant{std::move(data)}, {}, std::move(type));
}

Value scalar(Graph& graph, DType dtype, double value) {
  if (!isFloat(dtype)) {
    const bool fits = value >= -0x1p63 && value < 0x1p63;
    if (!fits) graph.fail({"it needs {} as an integer, and none holds that", fmt::to_string(value)});
    return fromElements(graph, {dtype, {}}, {static_cast<int64_t>(value)});
  }
  if (dtype == DType::F64) return constant(graph, {dtype, {}}, Blob::of(std::vector{value}));
  return cast(constant(graph, {DType::F32, {}}, Blob::of(std::vector{static_cast<float>(value)})), dtype);
}

Value full(Graph& graph, const Type& type, double value) {
  return broadcastTo(scalar(graph, type.dtype, value), type.shape);
}

Value fromElements(Graph& graph, Type type, std::vector<Dim> elements) {
  elements = simplify(std::move(elements));
  if (!isStatic(elements)) return graph.addOp(op::Sizes{std::move(elements)}, {}, {std::move(type)}).result();
  Blob data = encodeIntegers(type.dtype, elements);
  return constant(graph, std::move(type), std::move(data));
}

Value fromSizes(Graph& graph, std::vector<Dim> sizes) {
  const auto count = static_cast<int64_t>(sizes.size());
  return fromElements(graph, {DType::I64, {count}}, std::move(sizes));
}

Value fromSize(Graph& graph, Dim size, DType dtype) {
  return cast(fromElements(graph, {DType::I64, {}}, {size}), dtype);
}

Value tabulate(Graph& graph, const Type& type, const std::function<Dim(const Index&)>& element) {
  const Type exact = {type.dtype == DType::Bool ? DType::Bool : DType::I64, type.shape};
  return cast(graph.add(op::Formula{element(graph.scope().indices(type.shape))}, {}, exact), type.dtype);
}

Value iota(Graph& graph, const Shape& shape, int axis) {
  return tabulate(graph, {DType::I64, shape}, [&](const Index& at) { return at[axis]; });
}

int64_t integerAt(const Blob& data, DType dtype, size_t index) {
  const size_t width = bytesOf(dtype);
  uint64_t bits = 0;
  std::memcpy(&bits, data.bytes.subspan(index * width, width).data(), width);
  if (dtype == DType::Bool) return bits != 0 ? 1 : 0;
  const int unused = isSigned(dtype) ? 64 - bitsOf(dtype) : 0;
  return static_cast<int64_t>(bits << unused) >> unused;
}

std::optional<std::vector<Dim>> elementsOf(Value value) {
  if (const auto* sizes = value.madeBy<op::Sizes>()) return simplify(sizes->elements);
  const auto* known = value.madeBy<op::Constant>();
  if (known == nullptr || isFloat(value.dtype()) || value.count().constant() > kMaxSymbolicElements) {
    return std::nullopt;
  }
  std::vector<Dim> elements;
  for (int64_t i = 0; i < value.count().constant(); ++i) {
    const int64_t element = integerAt(known->data, value.dtype(), i);
    if (element < 0 && !isSigned(value.dtype())) return std::nullopt;
    elements.emplace_back(element);
  }
  return elements;
}

std::optional<Dim> formulaOf(Value value) {
  if (const auto* formula = value.madeBy<op::Formula>()) return simplify(formula->element);
  const auto elements = elementsOf(value);
  if (!elements || elements->empty() || std::ranges::count(*elements, elements->front()) != std::ssize(*elements)) {
    return std::nullopt;
  }
  return elements->front();
}

std::optional<double> uniformValueOf(Value value) {
  if (const auto formula = formulaOf(value)) {
    return formula->isConstant() ? std::optional(static_cast<double>(formula->constant())) : std::nullopt;
  }
  if (value.madeBy<op::Reindex>() != nullptr) value = value.operand(0);
  const auto* known = value.madeBy<op::Constant>();
  if (known == nullptr || value.count() != 1) return std::nullopt;
  if (value.dtype() == DType::F32) return known->data.element<float>(0);
  if (value.dtype() == DType::F64) return known->data.element<double>(0);
  return std::nullopt;
}

Interval rangeOf(DType dtype) {
  if (dtype == DType::Bool) return {0, 1};
  const int magnitudeBits = std::min(bitsOf(dtype) - (isSigned(dtype) ? 1 : 0), 63);
  const auto largest = static_cast<int64_t>((uint64_t{1} << magnitudeBits) - 1);
  return {isSigned(dtype) ? -largest - 1 : 0, largest};
}

}  // namespace vmx::compiler
