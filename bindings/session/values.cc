#include "bindings/session/values.h"

#include <algorithm>

#include "bindings/c/dlpack_types.h"
#include "bindings/c/status.h"
#include "format/error.h"

namespace vmx::capi {
namespace {

constexpr DLDevice kHost = {kDLCPU, 0};

const char* describeKind(vmx_value_kind kind) {
  constexpr std::array kNames = {"nothing", "a tensor", "a sequence", "a map", "a sequence of maps"};
  return static_cast<size_t>(kind) < kNames.size() ? kNames[kind] : "a value of an unknown kind";
}

const char* describeType(DLDataType dtype) {
  const char* name = vmx_dtype_name(dtype);
  return name == nullptr ? "of an unknown type" : name;
}

std::byte* dataOf(const TensorView& built) { return static_cast<std::byte*>(const_cast<void*>(built.data)); }

}  // namespace

void InputPacker::pack(const ValueLayout& layout, const vmx_value& value, std::span<TensorView> all) {
  TensorView* parts = &all[layout.firstTensor];
  const bool isMissing = value.kind == VMX_VALUE_NONE;
  if (isMissing && !layout.is_optional)
    throw UserError(ErrorKind::InvalidArgument, "input '{}' is missing", layout.name);
  if (!isMissing && value.kind != layout.kind) {
    throw UserError(ErrorKind::InvalidArgument, "input '{}' is {}, but the model takes {}", layout.name,
                    describeKind(value.kind), describeKind(layout.kind));
  }
  const std::span tensors(value.tensors, isMissing ? 0 : value.count);
  if (!tensors.empty()) required(value.tensors, "tensors");
  if (layout.kind == VMX_VALUE_SEQUENCE) {
    packSequence(layout, tensors, parts);
  } else if (isMissing) {
    parts[0] = placeholderFor(layout);
  } else if (tensors.size() != (layout.kind == VMX_VALUE_TENSOR ? 1 : 2)) {
    throw UserError(ErrorKind::InvalidArgument, "input '{}' is {}, which cannot have {} tensors", layout.name,
                    describeKind(layout.kind), tensors.size());
  } else {
    parts[0] = packTensor(tensors.back(), layout.dtype, layout.name);
    if (tensors.size() == 2) parts[1] = packTensor(tensors[0], layout.key_dtype, layout.name);
  }
  if (layout.is_optional) {
    TensorView& isPresent = parts[layout.tensorCount() - 1] = build(DType::Bool, {});
    *dataOf(isPresent) = std::byte{!isMissing};
  }
}

const std::shared_ptr<RunStrings>& InputPacker::strings() {
  const vmx_function_info& info = program_->functions()[function_];
  if (strings_ == nullptr)
    strings_ = std::make_shared<RunStrings>(program_, std::span(info.strings, info.string_count));
  return strings_;
}

void InputPacker::clear() {
  built_.clear();
  if (strings_ == nullptr || strings_->others.empty()) return;
  otherCodes_.clear();
  strings_ = nullptr;
}

TensorView InputPacker::packTensor(const DLTensor& tensor, DLDataType wanted, const char* name) {
  if (isString(wanted) != isString(tensor.dtype)) {
    throw UserError(ErrorKind::InvalidArgument, "input '{}' is {}, but the model takes {}", name,
                    describeType(tensor.dtype), describeType(wanted));
  }
  return isString(wanted) ? packStrings(tensor, name) : viewOf(tensor, program_->device(), name);
}

TensorView InputPacker::packStrings(const DLTensor& tensor, const char* name) {
  TensorView given = viewOf(tensor, kHost, name);
  given.dtype = DType::I64;
  const size_t count = checkedBytesOf(given, name) / sizeof(int64_t);
  if (!isRowMajor(given))
    throw UserError(ErrorKind::InvalidArgument, "the strings of input '{}' must be in row-major order", name);
  auto codeOf = [&](const vmx_string& element) {
    const std::string_view text =
        element.size == 0 ? "" : std::string_view(required(element.data, "a string's data"), element.size);
    for (const StringCodes* codes : {&codes_, &std::as_const(otherCodes_)}) {
      if (const auto found = codes->find(text); found != codes->end()) return found->second;
    }
    const int64_t code = std::ssize(strings()->known) + std::ssize(strings_->others);
    return otherCodes_[strings_->others.emplace_back(text)] = code;
  };
  const std::span<int64_t> codes = words(count);
  std::ranges::transform(std::span(static_cast<const vmx_string*>(given.data), count), codes.begin(), codeOf);
  return {DType::I64, given.shape, codes.data()};
}

void InputPacker::packSequence(const ValueLayout& layout, std::span<const DLTensor> tensors, TensorView* parts) {
  const DType dtype = fromDlpack(layout.dtype);
  parts[1] = build(DType::I64, std::array{std::ssize(tensors), kTableColumns});
  auto* row = reinterpret_cast<int64_t*>(dataOf(parts[1]));
  int64_t count = 0;
  for (const DLTensor& tensor : tensors) {
    const TensorView view = viewOf(tensor, kHost, layout.name);
    if (view.dtype != dtype) {
      throw UserError(ErrorKind::InvalidArgument, "input '{}' holds {}, but is given {}{}", layout.name, nameOf(dtype),
                      describeType(tensor.dtype), describeShape(view.shape));
    }
    const size_t bytes = checkedBytesOf(view, layout.name);
    std::fill_n(row, kTableColumns, 1);
    row[0] = std::exchange(count, count + static_cast<int64_t>(bytes) / bytesOf(dtype));
    row[1] = tensor.ndim;
    row = std::ranges::copy(view.shape, row + kTableColumns - tensor.ndim).out;
  }
  parts[0] = build(dtype, std::array{count});
  const auto* table = static_cast<const int64_t*>(parts[1].data);
  for (size_t k = 0; k < tensors.size(); ++k) {
    copyInOrder(viewOf(tensors[k], kHost, layout.name), dataOf(parts[0]) + table[k * kTableColumns] * bytesOf(dtype));
  }
}

TensorView InputPacker::placeholderFor(const ValueLayout& layout) {
  std::vector<int64_t> shape;
  for (const vmx_dim& dim : std::span(layout.compiled->dims, layout.compiled->rank))
    shape.push_back(std::max<int64_t>(dim.size, 0));
  return build(fromDlpack(layout.compiled->dtype), shape);
}

TensorView InputPacker::build(DType dtype, std::span<const int64_t> shape) {
  const std::span<int64_t> sizes = words(shape.size());
  std::ranges::copy(shape, sizes.begin());
  return {dtype, sizes, words(elementCount(shape).value_or(0) * bytesOf(dtype) / sizeof(int64_t) + 1).data()};
}

OwnedValue::OwnedValue(const ValueLayout& layout, std::span<Output> all, DLDevice device, InputPacker& packer)
    : vmx_value{layout.kind, 1, &tensor_} {
  const std::span<Output> parts = all.subspan(layout.firstTensor, layout.tensorCount());
  if (layout.is_optional && *parts.back().data == std::byte{0}) {
    kind = VMX_VALUE_NONE;
    count = 0;
    return;
  }
  if (kind == VMX_VALUE_TENSOR && !isString(layout.dtype)) {
    output_ = std::move(parts[0]);
    tensor_ = tensorOf(output_, device);
    return;
  }
  rest_ = std::make_unique<Rest>();
  tensor_ = keep(parts[0], isString(layout.dtype), packer);
  if (kind == VMX_VALUE_TENSOR) return;
  if (kind == VMX_VALUE_SEQUENCE) {
    splitSequence(rest_->outputs.emplace_back(std::move(parts[1])));
  } else {
    rest_->tensors = {keep(parts[1], isString(layout.key_dtype), packer), tensor_};
  }
  count = rest_->tensors.size();
  tensors = rest_->tensors.data();
}

OwnedValue::OwnedValue(std::span<Output> all)
    : vmx_value{VMX_VALUE_SEQUENCE, all.size(), nullptr}, rest_(std::make_unique<Rest>()) {
  for (Output& output : all) rest_->tensors.push_back(tensorOf(rest_->outputs.emplace_back(std::move(output)), kHost));
  tensors = rest_->tensors.data();
}

DLTensor OwnedValue::keep(Output& output, bool holdsStrings, InputPacker& packer) {
  const Output& kept = rest_->outputs.emplace_back(std::move(output));
  DLTensor tensor = tensorOf(kept, kHost);
  if (!holdsStrings) return tensor;
  const RunStrings& strings = *(rest_->strings = packer.strings());
  std::vector<uint64_t> codes(elementCount(kept.shape()).value_or(0));
  copyInOrder(viewOf(tensor, kHost, ""), reinterpret_cast<std::byte*>(codes.data()));
  std::vector<vmx_string>& elements = rest_->elements.emplace_back(codes.size(), vmx_string{"", 0});
  for (size_t i = 0; i < codes.size(); ++i) {
    const uint64_t other = codes[i] - strings.known.size();
    if (codes[i] < strings.known.size()) elements[i] = strings.known[codes[i]];
    if (other < strings.others.size()) elements[i] = {strings.others[other].c_str(), strings.others[other].size()};
  }
  return {.data = elements.data(), .device = kHost, .ndim = tensor.ndim, .dtype = kStringType, .shape = tensor.shape};
}

void OwnedValue::splitSequence(const Output& table) {
  const Output& elements = rest_->outputs.front();
  for (int64_t k = 0; k < table.sizes[0]; ++k) {
    const int64_t* row = reinterpret_cast<const int64_t*>(table.data) + k * kTableColumns;
    rest_->tensors.push_back(makeTensor(elements.dtype, std::span(row, kTableColumns).last(row[1]),
                                        elements.data + row[0] * bytesOf(elements.dtype)));
  }
}

}  // namespace vmx::capi

void vmx_value_free(vmx_value* value) { delete static_cast<vmx::capi::OwnedValue*>(value); }
