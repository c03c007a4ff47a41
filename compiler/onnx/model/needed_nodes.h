#pragma once

#include <unordered_set>

#include "compiler/onnx/model/node_order.h"

namespace vmx::compiler {

/// Removes the nodes that no output needs from all graphs and functions, and then the functions that nothing calls.
void removeUnneededNodes(onnx::ModelProto& model);

/// The nodes from whose results no matmul, convolution, call or subgraph is computed.
std::unordered_set<const onnx::NodeProto*> nodesAfterHeavyWork(const onnx::GraphProto& graph);

}  // namespace vmx::compiler
