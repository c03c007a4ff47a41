#pragma once

#include <vector>

#include "compiler/onnx/importer.h"

namespace vmx::compiler {

/// The nodes in their own order, except that one comes before those that use its outputs. Cycles are left as they are.
std::vector<const onnx::NodeProto*> inOrderOfUse(const Importer::Nodes& nodes);

}  // namespace vmx::compiler
