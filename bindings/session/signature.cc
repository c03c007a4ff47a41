#include "bindings/session/signature.h"

#include <algorithm>

#include "bindings/c/dlpack_types.h"

namespace vmx::capi {
namespace {

DLDataType elementTypeOf(const vmx_tensor_info& tensor) { return tensor.holds_strings ? kStringType : tensor.dtype; }

}  // namespace

Signature::Signature(const DescribedProgram& program, size_t function)
    : function_(*program.program()->functions()[function]) {
  const vmx_function_info& info = program.functions()[function];
  addValues(function_.inputs, info.inputs, inputs_);
  const size_t inputCount = inputs_.size();
  addValues(function_.initializers, program.initializersOf(function), inputs_);
  addValues(function_.outputs, info.outputs, outputs_);
  for (const ValueLayout& input : inputs_) {
    inputsByName_.emplace(input.name, &input);
    pointers_.push_back(&input);
  }
  for (const ValueLayout& output : outputs_) pointers_.push_back(&output);
  signature_ = {inputCount, inputs_.size() - inputCount, pointers_.data(), outputs_.size(),
                pointers_.data() + inputs_.size()};
}

const ValueLayout* Signature::findInput(std::string_view name) const {
  const auto found = inputsByName_.find(name);
  return found == inputsByName_.end() ? nullptr : found->second;
}

void Signature::addValues(const Tensors& tensors, const vmx_tensor_info* const* infos,
                          std::vector<ValueLayout>& values) {
  for (size_t i = 0; i < tensors.size(); i += values.back().tensorCount()) {
    const fb::TensorT& tensor = *tensors[i];
    ValueLayout& value = values.emplace_back(ValueLayout{
        {.name = infos[i]->name, .kind = VMX_VALUE_TENSOR, .dtype = elementTypeOf(*infos[i]), .compiled = infos[i]},
        i});
    auto nextPart = [&](const char* suffix, DType dtype, size_t rank) -> const fb::TensorT* {
      if (i + value.tensorCount() >= tensors.size()) return nullptr;
      const fb::TensorT& part = *tensors[i + value.tensorCount()];
      return part.name == tensor.name + suffix && DType{part.dtype} == dtype && part.dims.size() == rank ? &part
                                                                                                         : nullptr;
    };
    if (const fb::TensorT* table = nextPart(" (table)", DType::I64, 2);
        table != nullptr && table->dims[1]->size == kTableColumns) {
      value.kind = VMX_VALUE_SEQUENCE;
    } else if (i + 1 < tensors.size() && tensors[i + 1]->holds_keys) {
      value.kind = tensor.dims.size() == 1 ? VMX_VALUE_MAP : VMX_VALUE_MAPS;
      value.key_dtype = elementTypeOf(*infos[i + 1]);
    } else {
      addShape(tensor, value);
    }
    value.is_optional = nextPart(" (present)", DType::Bool, 0) != nullptr;
  }
}

void Signature::addShape(const fb::TensorT& tensor, ValueLayout& value) {
  value.has_shape = tensor.declares_shape || !tensor.dynamic_rank;
  if (!value.has_shape) return;
  auto namesAnInput = [&](const std::string& name) {
    return std::ranges::any_of(function_.inputs, [&](const auto& input) {
      return std::ranges::any_of(input->dims, [&](const auto& dim) { return dim->name == name; });
    });
  };
  const bool isInferred =
      !tensor.dynamic_rank && (!tensor.declares_shape || tensor.declared_dims.size() == tensor.dims.size());
  std::vector<vmx_dim>& dims = dims_.emplace_back();
  for (const auto& dim : tensor.declares_shape ? tensor.declared_dims : tensor.dims) {
    const bool isStated = tensor.declares_shape && (dim->size >= 0 || !dim->name.empty());
    const fb::DimensionT& best = isStated || !isInferred ? *dim : *tensor.dims[dims.size()];
    dims.push_back({best.size, isStated || namesAnInput(best.name) ? best.name.c_str() : "", 0, -1});
  }
  value.rank = dims.size();
  value.dims = dims.data();
}

}  // namespace vmx::capi
