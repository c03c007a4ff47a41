#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "format/vmx_generated.h"
#include "vm/tensor.h"

namespace vmx {

/// One use of an operator that the application supplies. Many contexts may call it at once. Tensors are in row-major
/// order, and an omitted one has the dtype None. A failure is a UserError.
class ExternalOperator {
 public:
  virtual ~ExternalOperator() = default;

  /// Writes the sizes of all outputs, one output after another.
  virtual void inferShapes(std::span<const TensorView> inputs, std::span<int64_t> sizes) const = 0;
  /// Writes the elements of the outputs.
  virtual void invoke(std::span<const TensorView> inputs, std::span<const TensorView> outputs) const = 0;
};

/// Gives the operator for a use, which outlives it; null if the application has none of that name.
using OperatorResolver = std::function<std::unique_ptr<ExternalOperator>(const fb::ExternalT& use)>;

/// Such as "node 'keep' (com.example.Keep)".
std::string describeUse(const fb::ExternalT& use);

}  // namespace vmx
