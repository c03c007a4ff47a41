#pragma once

#include <string>
#include <vector>

#include "compiler/ir/graph.h"
#include "compiler/options.h"

namespace onnx {
class NodeProto;
}

namespace vmx::compiler {

/// The results of a node whose operator the application supplies. Each of their sizes is a new symbol.
std::vector<Value> importExternal(Graph& graph, const ExternalOperators& externals, const std::string& domain,
                                  const onnx::NodeProto& node, const std::vector<Value>& inputs);

}  // namespace vmx::compiler
