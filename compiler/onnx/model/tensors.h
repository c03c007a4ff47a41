#pragma once

#include "compiler/ir/graph.h"
#include "compiler/onnx/model/model_file.h"
#include "compiler/onnx/model/string_table.h"

namespace vmx::compiler {

/// The dtype with that ONNX number. `what` names the tensor if it is one that VMX lacks.
DType importDType(int64_t number, std::string_view what);

/// The codes of a tensor of strings.
Value importStrings(Graph& graph, StringTable& table, const onnx::TensorProto& tensor);
/// What the application gives in the place of an initializer, whose type it must have.
Value importReplacement(Graph& graph, const onnx::TensorProto& tensor, const GivenTensor& given);
Value importTensor(Graph& graph, ModelFile& file, const onnx::TensorProto& tensor);

}  // namespace vmx::compiler
