#include "bindings/c/operators.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <memory_resource>
#include <vector>

#include "bindings/c/c_strings.h"
#include "bindings/c/dlpack_types.h"
#include "format/disassembler.h"
#include "format/error.h"
#include "vm/fork_guard.h"

namespace vmx::capi {
namespace {

/// Holds the arrays of one call on the stack, unless the node has very many operands.
class CallArrays {
 public:
  std::pmr::memory_resource* memory() { return &memory_; }

  std::pmr::vector<DLTensor> describe(std::span<const TensorView> tensors) {
    std::pmr::vector<DLTensor> described(memory());
    described.reserve(tensors.size());
    for (const TensorView& tensor : tensors) described.push_back(makeTensor(tensor.dtype, tensor.shape, tensor.data));
    return described;
  }

 private:
  std::array<std::byte, 2048> stack_;
  std::pmr::monotonic_buffer_resource memory_{stack_.data(), stack_.size()};
};

std::vector<vmx_type> typesOf(const std::vector<fb::Operand>& operands) {
  std::vector<vmx_type> types;
  for (const fb::Operand& operand : operands) {
    types.push_back({toDlpack(static_cast<DType>(operand.dtype())), static_cast<int32_t>(operand.rank())});
  }
  return types;
}

class BoundOperator final : public ExternalOperator {
 public:
  BoundOperator(std::shared_ptr<const vmx_operator> definition, const fb::ExternalT& use)
      : definition_(std::move(definition)), use_(use), outputTypes_(typesOf(use.outputs)) {
    strings_.reserve(use.attributes.size());
    for (const auto& attribute : use.attributes) attributes_.push_back(describe(*attribute));
    node_ = {use.node.c_str(),   use.inputs.size(),  use.outputs.size(),
             attributes_.size(), attributes_.data(), outputTypes_.data()};
  }

  std::vector<fb::Operand> inferTypes() const {
    const std::vector<vmx_type> inputs = typesOf(use_.inputs);
    std::vector<vmx_type> outputs(use_.outputs.size());
    check("type function", definition_->infer_types(definition_->user, &node_, inputs.data(), outputs.data()));

    std::vector<fb::Operand> operands;
    for (const vmx_type& output : outputs) {
      const DType dtype = fromDlpack(output.dtype);
      if (dtype == DType::None || output.rank < 0 || output.rank > kMaxRank) {
        throw UserError(ErrorKind::OperatorFailed,
                        "{}: the type function must give output {} a known dtype and a rank from 0 to {}",
                        describeUse(use_), operands.size(), kMaxRank);
      }
      operands.emplace_back(static_cast<uint32_t>(dtype), output.rank);
    }
    return operands;
  }

  void inferShapes(std::span<const TensorView> inputs, std::span<int64_t> sizes) const override {
    CallArrays arrays;
    std::pmr::vector<int64_t*> shapes(arrays.memory());
    shapes.reserve(use_.outputs.size());
    for (const fb::Operand& output : use_.outputs) {
      shapes.push_back(sizes.data());
      sizes = sizes.subspan(output.rank());
    }
    check("shape function",
          definition_->infer_shapes(definition_->user, &node_, arrays.describe(inputs).data(), shapes.data()));
  }

  void invoke(std::span<const TensorView> inputs, std::span<const TensorView> outputs) const override {
    CallArrays arrays;
    check("kernel", definition_->compute(definition_->user, &node_, arrays.describe(inputs).data(),
                                         arrays.describe(outputs).data()));
  }

 private:
  vmx_attribute describe(const fb::AttributeT& attribute) {
    // The kinds are the three single values and then the three lists, in this order.
    const std::array counts = {attribute.ints.size(), attribute.floats.size(), attribute.strings.size()};
    return {.name = attribute.name.c_str(),
            .kind = static_cast<vmx_attribute_kind>(attribute.kind),
            .count = counts[static_cast<size_t>(attribute.kind) % counts.size()],
            .ints = attribute.ints.data(),
            .floats = attribute.floats.data(),
            .strings = strings_.emplace_back(cStringsOf(attribute.strings)).data()};
  }

  void check(const char* part, const char* error) const {
    if (error != nullptr) {
      throw UserError(ErrorKind::OperatorFailed, "{}: the {} failed: {}", describeUse(use_), part, error);
    }
  }

  std::shared_ptr<const vmx_operator> definition_;
  const fb::ExternalT& use_;
  std::vector<vmx_type> outputTypes_;
  std::vector<std::vector<const char*>> strings_;
  std::vector<vmx_attribute> attributes_;
  vmx_node node_ = {};
};

void checkDefinition(const vmx_operator& definition) {
  if (definition.api_version == 0 || definition.api_version > VMX_API_VERSION) {
    throw UserError(ErrorKind::InvalidArgument, "an operator has api_version {}, but this library knows 1 to {}",
                    definition.api_version, VMX_API_VERSION);
  }
  if (definition.domain == nullptr || definition.name == nullptr || *definition.name == '\0') {
    throw UserError(ErrorKind::InvalidArgument, "an operator needs a domain and a name");
  }
  if (definition.infer_types == nullptr || definition.infer_shapes == nullptr || definition.compute == nullptr) {
    throw UserError(ErrorKind::InvalidArgument, "operator {} needs infer_types, infer_shapes and compute",
                    operatorName(definition.domain, definition.name));
  }
}

}  // namespace

void OperatorSet::add(const vmx_operator& definition) {
  checkDefinition(definition);
  if (has(definition.domain, definition.name)) {
    throw UserError(ErrorKind::InvalidArgument, "operator {} is registered twice",
                    operatorName(definition.domain, definition.name));
  }
  // The copy takes charge of `user` only after the last step that can fail.
  const std::shared_ptr<vmx_operator> copy(new vmx_operator{}, [](vmx_operator* unused) {
    if (unused->release != nullptr) unused->release(unused->user);
    delete unused;
  });
  operators_.try_emplace({definition.domain, definition.name}, copy);
  *copy = definition;
}

void OperatorSet::addPlugin(const std::filesystem::path& path) {
  // Without a slash, dlopen would search the system's folders.
  void* library = [&] {
    const ForkGuard guard;  // a child would take a library that is half initialised for a loaded one
    return dlopen(("." / path).c_str(), RTLD_NOW | RTLD_LOCAL);
  }();
  if (library == nullptr) throw UserError(ErrorKind::Io, "cannot load the plug-in '{}': {}", path.string(), dlerror());
  const auto entry = reinterpret_cast<decltype(&vmx_plugin_operator)>(dlsym(library, "vmx_plugin_operator"));
  if (entry == nullptr) {
    throw UserError(ErrorKind::InvalidArgument, "'{}' is not a VMX plug-in: it does not define vmx_plugin_operator",
                    path.string());
  }
  for (size_t index = 0; const vmx_operator* definition = entry(index); ++index) add(*definition);
}

std::shared_ptr<const vmx_operator> OperatorSet::find(std::string_view domain, std::string_view name) const {
  const auto found = operators_.find({std::string(domain), std::string(name)});
  return found == operators_.end() ? nullptr : found->second;
}

void OperatorSet::inferTypes(fb::ExternalT& use) const {
  VMX_ASSERT(has(use.domain, use.name));
  use.outputs = BoundOperator(find(use.domain, use.name), use).inferTypes();
}

std::unique_ptr<ExternalOperator> OperatorSet::resolve(const fb::ExternalT& use) const {
  if (!has(use.domain, use.name)) return nullptr;
  auto bound = std::make_unique<BoundOperator>(find(use.domain, use.name), use);
  const auto isSame = [](fb::Operand a, fb::Operand b) { return a.dtype() == b.dtype() && a.rank() == b.rank(); };
  if (!std::ranges::equal(bound->inferTypes(), use.outputs, isSame)) {
    throw UserError(ErrorKind::OperatorFailed,
                    "{}: the registered operator gives other result types than the one that the model was compiled "
                    "with; compile the model again",
                    describeUse(use));
  }
  return bound;
}

}  // namespace vmx::capi
