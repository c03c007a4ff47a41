#pragma once

#include <filesystem>
#include <vector>

#include "compiler/onnx/model/model_file.h"

namespace vmx::compiler {

/// Reads ONNX text functions from `patternFiles`, and replaces each match in the model's graphs by one node of the
/// function's domain and name. Unless the application supplies that operator, the node calls a function made of the
/// very nodes that it replaced.
void mergeUserComposites(ModelFile& model, const std::vector<std::filesystem::path>& patternFiles);

/// Whether mergeUserComposites made this function.
bool isComposite(const onnx::FunctionProto& function);

}  // namespace vmx::compiler
