#pragma once

#include <vector>

#include <set>

#include "compiler/onnx/importer.h"

namespace vmx::compiler {

using Names = std::set<std::string_view>;

/// Its inputs, and what its subgraphs take from outside.
Names namesUsedBy(const onnx::NodeProto& node);

/// The nodes in their own order, except that one comes before those that use its outputs. Cycles are left as they are.
std::vector<const onnx::NodeProto*> inOrderOfUse(const Importer::Nodes& nodes);

}  // namespace vmx::compiler
