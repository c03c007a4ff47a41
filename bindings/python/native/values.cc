#include "bindings/python/native/values.h"

#include <span>

namespace vmx::python {
namespace {

bool isList(nb::handle value) { return nb::isinstance<nb::list>(value) || nb::isinstance<nb::tuple>(value); }

nb::list listOf(const Value& value, size_t index) { return nb::list(toNumpy(value.tensor(index)).attr("tolist")()); }

nb::dict zipped(const nb::list& keys, const nb::list& values) {
  nb::dict map;
  for (size_t k = 0; k < keys.size(); ++k) map[keys[k]] = values[k];
  return map;
}

}  // namespace

InputValues::InputValues(const vmx_signature& signature, const nb::list& values, StreamNumber stream, bool isDryRun)
    : values_(std::min(values.size(), signature.input_count + signature.initializer_count)) {
  inputs_.reserve(values_.size());
  for (size_t i = 0; i < values_.size(); ++i) {
    const size_t before = inputs_.size();
    const nb::object value = values[i];
    const bool isMissing = value.is_none() && (signature.inputs[i]->is_optional || i >= signature.input_count);
    values_[i].kind = isMissing ? VMX_VALUE_NONE : add(*signature.inputs[i], value, stream, isDryRun);
    values_[i].count = inputs_.size() - before;
  }
  tensors_.reserve(inputs_.size());
  for (Input& input : inputs_) tensors_.push_back(input.get());
  const DLTensor* next = tensors_.data();
  for (vmx_value& value : values_) value.tensors = std::exchange(next, next + value.count);
}

vmx_value_kind InputValues::add(const vmx_value_info& info, nb::handle value, StreamNumber stream, bool isDryRun) {
  vmx_tensor_info declared = *info.compiled;
  declared.dtype = info.dtype;
  if (info.kind == VMX_VALUE_TENSOR) {
    isDryRun&& nb::isinstance<nb::tuple>(value)
        ? inputs_.emplace_back(nb::borrow<nb::tuple>(value), declared, Input::ShapeOnly())
        : inputs_.emplace_back(value, declared, stream);
    return info.kind;
  }
  nb::object held = nb::getattr(value, kHeldData, value);
  if (held.is_none() && info.is_optional) return VMX_VALUE_NONE;
  if (info.kind == VMX_VALUE_SEQUENCE) {
    if (!isList(held)) refuse(declared, "is a sequence, so it takes a list of arrays");
    for (const nb::handle element : nb::tuple(held)) inputs_.emplace_back(element, declared, stream, true);
    return info.kind;
  }
  if (isList(held) && nb::len(held) == 1) held = nb::object(held[0]);
  if (!nb::isinstance<nb::dict>(held)) refuse(declared, "is a map, so it takes a dict");
  const nb::dict map = nb::borrow<nb::dict>(held);
  const nb::list values = map.values();
  declared.dtype = info.key_dtype;
  inputs_.emplace_back(map.keys(), declared);
  declared.dtype = info.dtype;
  inputs_.emplace_back(values, declared);
  return info.kind;
}

nb::object toPython(const Value& value) {
  if (value.kind() == VMX_VALUE_NONE) return nb::none();
  if (value.kind() == VMX_VALUE_TENSOR) {
    return value[0].device.device_type == kDLCUDA ? nb::cast(DeviceTensor(value.tensor())) : toNumpy(value.tensor());
  }
  if (value.kind() == VMX_VALUE_MAP) return zipped(listOf(value, 0), listOf(value, 1));
  nb::list list;
  if (value.kind() == VMX_VALUE_SEQUENCE) {
    for (size_t i = 0; i < value.size(); ++i) list.append(toNumpy(value.tensor(i)));
    return list;
  }
  const nb::list keys = listOf(value, 0);
  const auto* scores = elements<const float>(value[1]);
  for (int64_t row = 0; row < value[1].shape[0]; ++row) {
    nb::dict map;
    for (const nb::handle key : keys) map[key] = *scores++;
    list.append(map);
  }
  return list;
}

}  // namespace vmx::python
