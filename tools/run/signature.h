#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "bindings/c/vmx.h"

namespace vmx::tools {

/// The inputs or the outputs of a function.
using Signature = std::span<const vmx_tensor_info* const>;

inline Signature inputsOf(const vmx_function_info& function) { return {function.inputs, function.input_count}; }
inline Signature outputsOf(const vmx_function_info& function) { return {function.outputs, function.output_count}; }

/// The tensor that a key of a .npz stands for: the one of that name, or else the N-th for `role`_N or arr_N.
std::optional<size_t> findByKey(Signature tensors, std::string_view key, std::string_view role);

}  // namespace vmx::tools
