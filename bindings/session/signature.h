#pragma once

#include <deque>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "bindings/c/description.h"

namespace vmx::capi {

/// A value of the ONNX model, which a compiled function takes or gives as one or more tensors in a row: the elements,
/// then a sequence's table or a map's keys, then whether an optional is present.
struct ValueLayout : vmx_value_info {
  size_t firstTensor = 0;

  size_t tensorCount() const { return (kind == VMX_VALUE_TENSOR ? 1 : 2) + (is_optional ? 1 : 0); }
};

/// A row of a sequence's table holds where a tensor starts, its rank and, at the row's end, its sizes.
inline constexpr int64_t kTableColumns = 2 + VMX_MAX_RANK;

/// A function's tensors as values. It points into the program.
class Signature {
 public:
  Signature(const DescribedProgram& program, size_t function);
  Signature(const Signature&) = delete;
  Signature& operator=(const Signature&) = delete;
  ~Signature() = default;

  const vmx_signature& get() const { return signature_; }
  /// With the initializers after them.
  const std::vector<ValueLayout>& inputs() const { return inputs_; }
  const std::vector<ValueLayout>& outputs() const { return outputs_; }
  /// Null if there is none.
  const ValueLayout* findInput(std::string_view name) const;

 private:
  using Tensors = std::vector<std::unique_ptr<fb::TensorT>>;

  void addValues(const Tensors& tensors, const vmx_tensor_info* const* infos, std::vector<ValueLayout>& values);
  void addShape(const fb::TensorT& tensor, ValueLayout& value);

  const fb::FunctionT& function_;
  std::vector<ValueLayout> inputs_;
  std::vector<ValueLayout> outputs_;
  std::unordered_map<std::string_view, const ValueLayout*> inputsByName_;
  std::deque<std::vector<vmx_dim>> dims_;
  std::vector<const vmx_value_info*> pointers_;
  vmx_signature signature_ = {};
};

}  // namespace vmx::capi
