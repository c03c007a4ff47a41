#pragma once

#include "compiler/ir/graph.h"
#include "compiler/onnx/model/model_file.h"

namespace vmx::compiler {

/// The dtype with that ONNX number. `what` names the tensor if it is one that VMX lacks.
DType importDType(int64_t number, std::string_view what);

Value importTensor(Graph& graph, ModelFile& file, const onnx::TensorProto& tensor);

}  // namespace vmx::compiler
