#pragma once

#include <functional>
#include <initializer_list>
#include <string_view>
#include <vector>

#include "compiler/onnx/node.h"

namespace vmx::compiler {

/// A node's outputs. Those that it does not ask for may be left out or empty.
struct Results {
  Results(Value value) : values{value} {}
  Results(std::initializer_list<Value> list) : values(list) {}
  Results(std::vector<Value> list) : values(std::move(list)) {}

  std::vector<Value> values;
  /// Whether the first holds strings. That need not be said if the schema gives it the type of an input that does.
  bool startsWithStrings = false;
};

/// How an ONNX operator, in every opset, becomes primitives. An operator that has none is expanded from the function
/// body in its schema.
struct Operator {
  std::string_view name;
  std::function<Results(const Node&)> lower;
  std::string_view domain = "";
};

/// Null if there is none.
const Operator* findOperator(std::string_view domain, std::string_view name);
/// Lowers the node as ONNX's operator `name` of that opset, on other inputs.
Value lowerAs(std::string_view name, const Node& node, std::vector<Value> inputs, int opset = 21);

// The families, each from the file of its name in ops/.
std::vector<Operator> activationOperators();
std::vector<Operator> attentionOperators();
std::vector<Operator> blockQuantizationOperators();
std::vector<Operator> castOperators();
std::vector<Operator> convolutionOperators();
std::vector<Operator> elementwiseOperators();
std::vector<Operator> experimentalOperators();
std::vector<Operator> expertOperators();
std::vector<Operator> fusedOperators();
std::vector<Operator> generatorOperators();
std::vector<Operator> indexingOperators();
std::vector<Operator> layoutOperators();
std::vector<Operator> linearOperators();
std::vector<Operator> normalizationOperators();
std::vector<Operator> poolingOperators();
std::vector<Operator> qlinearOperators();
std::vector<Operator> quantizationOperators();
std::vector<Operator> randomOperators();
std::vector<Operator> recurrentOperators();
std::vector<Operator> reductionOperators();
std::vector<Operator> rotaryOperators();
std::vector<Operator> samplingOperators();
std::vector<Operator> scatterOperators();
std::vector<Operator> selectionOperators();
std::vector<Operator> shapeOperators();
std::vector<Operator> signalOperators();
// In ops/ml/.
std::vector<Operator> encoderOperators();
std::vector<Operator> featureOperators();
std::vector<Operator> linearModelOperators();
std::vector<Operator> treeOperators();

}  // namespace vmx::compiler
