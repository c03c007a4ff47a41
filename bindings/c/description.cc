#include "bindings/c/description.h"

#include "bindings/c/dlpack_types.h"
#include "vm/cuda/image.h"

namespace vmx::capi {

DescribedProgram::DescribedProgram(std::shared_ptr<const Program> program) : program_(std::move(program)) {
  if (program_->cuda() != nullptr) device_ = {kDLCUDA, program_->cuda()->device().ordinal};
  for (const fb::FunctionT* function : program_->functions()) {
    std::vector<vmx_string>& strings = strings_.emplace_back();
    for (const std::string& text : function->strings) strings.push_back({text.c_str(), text.size()});
    functions_.push_back({function->name.c_str(), function->inputs.size(), describe(function->inputs),
                          function->outputs.size(), describe(function->outputs), strings.size(), strings.data()});
    initializers_.push_back(describe(function->initializers));
  }
  const fb::MetadataT& model = *program_->executable().metadata;
  for (const auto& property : model.properties) {
    keys_.push_back(property->key.c_str());
    values_.push_back(property->value.c_str());
  }
  metadata_ = {.producer = model.producer.c_str(),
               .graph_name = model.graph_name.c_str(),
               .graph_description = model.graph_description.c_str(),
               .domain = model.domain.c_str(),
               .description = model.description.c_str(),
               .version = model.version,
               .property_count = keys_.size(),
               .property_keys = keys_.data(),
               .property_values = values_.data()};
}

const vmx_tensor_info* const* DescribedProgram::describe(const std::vector<std::unique_ptr<fb::TensorT>>& tensors) {
  std::vector<const vmx_tensor_info*>& list = tensorLists_.emplace_back();
  for (const auto& tensor : tensors) {
    std::vector<vmx_dim>& dims = dims_.emplace_back();
    for (const auto& dim : tensor->dims) dims.push_back({dim->size, dim->name.c_str(), dim->min, dim->max});
    tensors_.push_back({tensor->name.c_str(), toDlpack(DType{tensor->dtype}), dims.size(), dims.data(),
                        tensor->dynamic_rank, tensor->index_limit, tensor->holds_strings});
    list.push_back(&tensors_.back());
  }
  return list.data();
}

}  // namespace vmx::capi
