#pragma once

#include <vector>

#include "compiler/onnx/importer.h"

// What VMX takes from ONNX's own definitions of its operators.
namespace vmx::compiler {

int newestOpset();
/// ONNX's own domain has two names, of which this gives "".
inline std::string canonicalDomain(const std::string& domain) { return domain == "ai.onnx" ? "" : domain; }

/// Fails unless the node has the inputs, outputs and attributes that the schema asks for.
void checkAgainstSchema(const Graph& graph, const onnx::OpSchema& schema, const onnx::NodeProto& node,
                        const OnnxValues& inputs);
/// For a node that has passed that check: fails unless its dtypes are as the schema allows.
void checkInputTypes(const Graph& graph, const onnx::OpSchema& schema, const onnx::NodeProto& node,
                     const std::vector<Value>& inputs, const std::vector<bool>& holdStrings);
/// Whether an output has the type of an input that holds strings.
bool givesStrings(const onnx::OpSchema& schema, size_t output, const std::vector<bool>& holdStrings);

bool hasFunctionBody(const onnx::OpSchema& schema);
onnx::FunctionProto functionBodyOf(const Graph& graph, const onnx::OpSchema& schema, int opset,
                                   const onnx::NodeProto& node, const std::vector<Value>& inputs);

/// A function's nodes, with the attributes of a call, or else their defaults, in place of the references to them.
Importer::Nodes bindAttributes(const onnx::FunctionProto& function, const onnx::NodeProto& call,
                               const onnx::OpSchema* schema);

}  // namespace vmx::compiler
