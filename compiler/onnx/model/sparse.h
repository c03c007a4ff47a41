#pragma once

#include "compiler/ir/graph.h"
#include "compiler/onnx/model/model_file.h"

namespace vmx::compiler {

/// The dense constant that a sparse tensor stands for.
Value importSparseTensor(Graph& graph, ModelFile& file, const onnx::SparseTensorProto& sparse);

}  // namespace vmx::compiler
