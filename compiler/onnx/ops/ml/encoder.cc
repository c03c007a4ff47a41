// The operators of ai.onnx.ml that look categories up. A string is its code.

#include "compiler/onnx/model/runtime_schemas.h"
#include "compiler/onnx/ops/ml/lookup.h"
#include "compiler/onnx/ops/ml/scores.h"

namespace vmx::compiler {
namespace {

/// A constant vector of numbers, or of the codes of strings.
struct Column {
  Value values;
  bool holdsStrings = false;
};

Column stringsOf(const Node& node, std::string_view name) { return {node.strings(name), true}; }
Column integersOf(const Node& node, std::string_view name) {
  return {vectorOf(node.graph(), DType::I64, node.integers(name))};
}

/// From whichever attribute with that prefix the node has.
Column columnOf(const Node& node, const std::string& prefix) {
  if (node.has(prefix + "_tensor")) {
    const bool holdsStrings = node.hasStrings(prefix + "_tensor");
    const Value tensor = holdsStrings ? node.strings(prefix + "_tensor") : node.tensor(prefix + "_tensor");
    return {reshape(tensor, {tensor.count()}), holdsStrings};
  }
  if (!node.texts(prefix + "_strings").empty()) return stringsOf(node, prefix + "_strings");
  if (!node.reals(prefix + "_floats").empty()) return {floatsOf(node, prefix + "_floats")};
  return integersOf(node, prefix + "_int64s");
}

Value positionsOfInput(const Node& node, const Column& keys, Value x) {
  if (keys.holdsStrings != node.holdsStrings(0)) {
    node.fail(keys.holdsStrings ? "its keys are strings, but its input is not"
                                : "its input holds strings, but its keys do not");
  }
  const Value positions = positionsAmong(node, keys.values, x);
  // ONNX Runtime finds NaN only from opset 4 on.
  return isFloat(x.dtype()) && node.opset() < 4
             ? where(isNan(x), fromSize(node.graph(), keys.values.size(0)), positions)
             : positions;
}

Value defaultFor(const Node& node, const Column& values) {
  if (node.has("default_tensor")) {
    const Column given = columnOf(node, "default");
    if (given.holdsStrings != values.holdsStrings) node.fail("its default is not of its values' type");
    return conform(given.values, {1}, "its default");
  }
  if (values.holdsStrings) return unsqueeze(node.strings("default_string"), {0});
  if (isFloat(values.values.dtype()))
    return unsqueeze(scalar(node.graph(), DType::F32, node.real("default_float")), {0});
  return vectorOf(node.graph(), DType::I64, std::vector{node.integer("default_int64")});
}

Results translate(const Node& node, const Column& keys, const Column& values) {
  const Value known = conform(values.values, keys.values.shape(), "its list of values");
  const Value table = concat({known, cast(defaultFor(node, values), known.dtype())}, 0);
  Results results = take(table, positionsOfInput(node, keys, node.input(0)), 0);
  results.startsWithStrings = values.holdsStrings;
  return results;
}

/// From strings to integers or back, by the input's type.
Results translateEitherWay(const Node& node, const Column& strings, const Column& integers) {
  return node.holdsStrings(0) ? translate(node, strings, integers) : translate(node, integers, strings);
}

Results categoryMapper(const Node& node) {
  return translateEitherWay(node, stringsOf(node, "cats_strings"), integersOf(node, "cats_int64s"));
}

Results labelEncoder(const Node& node) {
  if (node.opset() >= 2) return translate(node, columnOf(node, "keys"), columnOf(node, "values"));
  const Column classes = stringsOf(node, "classes_strings");
  return translateEitherWay(node, classes, {iota(node.graph(), classes.values.shape(), 0)});
}

Value oneHotEncoder(const Node& node) {
  const Column categories = columnOf(node, "cats");
  const Dim count = categories.values.size(0);
  Value positions = positionsOfInput(node, categories, cast(node.input(0), DType::I64));
  if (!node.flag("zeros")) {
    positions = checked(positions, positions < fromSize(node.graph(), count),
                        "its input holds an unknown category, and 'zeros' is 0");
  }
  return cast(equal(unsqueeze(positions, {positions.rank()}), iota(node.graph(), {count}, 0)), DType::F32);
}

}  // namespace

std::vector<Operator> encoderOperators() {
  return {
      {"CategoryMapper", categoryMapper, kMlDomain},
      {"LabelEncoder", labelEncoder, kMlDomain},
      {"OneHotEncoder", oneHotEncoder, kMlDomain},
  };
}

}  // namespace vmx::compiler
