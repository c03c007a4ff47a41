#pragma once

#include <functional>
#include <string>
#include <vector>

#include "compiler/onnx/values/onnx_value.h"

namespace onnx {
class ValueInfoProto;
}

// A function takes and gives only tensors, so a sequence or an optional `x` crosses its boundary as several: `x`, then
// `x (table)` for a sequence, then `x (present)` for an optional. A map has its values in `x`, and then `x (keys)`.
// They are the parts of an OnnxValue.
namespace vmx::compiler {

/// Adds a tensor to the function's inputs.
using DeclareTensor = std::function<Value(const onnx::ValueInfoProto&)>;

/// An input of any kind. A sequence's table is checked, since nothing after this doubts it.
OnnxValue importInput(Graph& graph, const onnx::ValueInfoProto& info, const DeclareTensor& declare);

struct NamedTensor {
  std::string name;
  OnnxValue tensor;
};

/// The tensors that stand for an output of any kind.
std::vector<NamedTensor> tensorsOfOutput(Graph& graph, const std::string& name, const OnnxValue& output);

}  // namespace vmx::compiler
