#include "compiler/onnx/operators.h"

#include <map>

namespace vmx::compiler {

const Operator* findOperator(std::string_view domain, std::string_view name) {
  static const auto kTable = [] {
    std::map<std::pair<std::string_view, std::string_view>, Operator> table;
    for (const auto family : {
             activationOperators, attentionOperators,    blockQuantizationOperators,
             castOperators,       convolutionOperators,  elementwiseOperators,
             fusedOperators,      generatorOperators,    indexingOperators,
             layoutOperators,     linearOperators,       normalizationOperators,
             poolingOperators,    quantizationOperators, randomOperators,
             recurrentOperators,  reductionOperators,    rotaryOperators,
             samplingOperators,   scatterOperators,      selectionOperators,
             shapeOperators,      signalOperators,       experimentalOperators,
             expertOperators,     qlinearOperators,      encoderOperators,
             featureOperators,    linearModelOperators,  treeOperators,
         }) {
      for (const Operator& entry : family())
        VMX_ASSERT(table.emplace(std::pair(entry.domain, entry.name), entry).second);
    }
    return table;
  }();
  const auto found = kTable.find({domain, name});
  return found != kTable.end() ? &found->second : nullptr;
}

Value lowerAs(std::string_view name, const Node& node, std::vector<Value> inputs, int opset) {
  return findOperator("", name)->lower(node.with(std::move(inputs), opset)).values[0];
}

}  // namespace vmx::compiler
