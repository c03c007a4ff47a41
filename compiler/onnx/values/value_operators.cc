#include "compiler/onnx/values/value_operators.h"

#include <map>

namespace vmx::compiler {

const OnnxValue& ValueNode::onnxValue(size_t number) const {
  if (!hasItem(number)) fail({"its input {} is missing", number});
  return onnxValues_[number];
}

Dim ValueNode::onlyElement(const OnnxValue& tensor, std::string_view what) const {
  if (!tensor || !tensor.isTensor() || isFloat(tensor.form.dtype)) fail({"{} must be an integer or bool tensor", what});
  return elements(conform(tensor.data, Shape(tensor.data.rank(), 1), what))[0];
}

const ValueOperator* findValueOperator(std::string_view domain, std::string_view name) {
  static const auto kTable = [] {
    std::map<std::pair<std::string_view, std::string_view>, ValueOperator> table;
    for (const auto family : {controlOperators, mapOperators, optionalOperators, sequenceOperators}) {
      for (const ValueOperator& entry : family())
        VMX_ASSERT(table.emplace(std::pair(entry.domain, entry.name), entry).second);
    }
    return table;
  }();
  const auto found = kTable.find({domain, name});
  return found != kTable.end() ? &found->second : nullptr;
}

}  // namespace vmx::compiler
