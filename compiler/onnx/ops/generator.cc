// Operators that make a tensor from attributes or sizes.

#include "compiler/onnx/operators.h"

namespace vmx::compiler {
namespace {

Results constantOperator(const Node& node) {
  for (const char* name : {"value", "value_string", "value_strings"}) {
    if (!node.hasStrings(name)) continue;
    Results codes = node.strings(name);
    codes.startsWithStrings = true;
    return codes;
  }
  if (node.has("value")) return node.tensor("value");
  if (node.has("sparse_value")) return node.tensor("sparse_value");
  if (node.has("value_float")) return scalar(node.graph(), DType::F32, node.real("value_float"));
  if (node.has("value_int")) return fromSize(node.graph(), node.integer("value_int"));
  if (node.has("value_floats")) return vectorOf(node.graph(), DType::F32, node.reals("value_floats"));
  if (node.has("value_ints")) return vectorOf(node.graph(), DType::I64, node.integers("value_ints"));
  node.fail("it has no value");
}

Value constantOfShape(const Node& node) {
  const Value fill = node.has("value") ? node.tensor("value") : scalar(node.graph(), DType::F32, 0);
  if (fill.count() != 1) node.fail({"its value has shape {}, but must have one element", fill.shape()});
  return broadcastTo(reshape(fill, {}), node.asShape(node.elements(node.input(0))));
}

Value range(const Node& node) {
  const Value start = node.scalarInput(0);
  const Value limit = node.scalarInput(1);
  const Value delta = node.scalarInput(2);
  const DType dtype = start.dtype();
  if (isFloat(dtype)) {
    const Value step = checked(cast(delta, DType::F64), ~equal(delta, 0), "its step is 0");
    const Value steps = ceil((cast(limit, DType::F64) - cast(start, DType::F64)) / step);
    const Dim count =
        node.elements(checked(max(steps, 0), steps < static_cast<double>(kMaxElements), "it has no end"))[0];
    const DType wide = accumulatorOf(dtype);
    return cast(cast(start, wide) + cast(iota(node.graph(), {max(count, 0)}, 0), wide) * cast(delta, wide), dtype);
  }
  const Dim first = node.elements(start)[0];
  const Dim step = node.elements(delta)[0];
  node.require(isNot(isEqual(step, 0)), "its step is 0");
  const Dim count = max(-floorDiv(first - node.elements(limit)[0], step), 0);
  if (step.isConstant() && step != 1) {  // arithmetic on tensors copes with steps that the size algebra does not
    return cast(fromSize(node.graph(), first) + iota(node.graph(), {count}, 0) * fromSize(node.graph(), step), dtype);
  }
  return tabulate(node.graph(), {dtype, {count}}, [&](const Index& at) { return first + at[0] * step; });
}

}  // namespace

std::vector<Operator> generatorOperators() {
  return {
      {"Constant", constantOperator},
      {"ConstantOfShape", constantOfShape},
      {"Range", range},
  };
}

}  // namespace vmx::compiler
