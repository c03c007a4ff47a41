// The operators of ai.onnx.ml that take or give maps.

#include "compiler/ir/selection.h"
#include "compiler/onnx/model/runtime_schemas.h"
#include "compiler/onnx/ops/ml/lookup.h"
#include "compiler/onnx/ops/ml/scores.h"
#include "compiler/onnx/values/value_operators.h"

namespace vmx::compiler {
namespace {

const OnnxValue& mapInput(const ValueNode& node) {
  const OnnxValue& map = node.onnxValue(0);
  if (!map.form.isMap || map.data.rank() != 1) node.fail("its input must be a map");
  return map;
}

/// One row of `width` with the map's values at these positions. Those at `width` are left out.
OnnxValue spreadOut(const ValueNode& node, const OnnxValue& map, Value positions, Dim width) {
  const double absent = map.form.holdsStrings ? static_cast<double>(node.codeOf("")) : 0;
  const Value row = scatter(full(node.graph(), {map.data.dtype(), {width + 1}}, absent), 0, positions, map.data);
  OnnxValue result = unsqueeze(slice(row, 0, 0, width), {0});
  result.form.holdsStrings = map.form.holdsStrings;
  return result;
}

OnnxValues dictVectorizer(const ValueNode& node) {
  const OnnxValue& map = mapInput(node);
  const Value vocabulary = map.form.hasStringKeys
                               ? node.strings("string_vocabulary")
                               : vectorOf(node.graph(), DType::I64, node.integers("int64_vocabulary"));
  return {spreadOut(node, map, positionsAmong(node, vocabulary, map.keys), vocabulary.size(0))};
}

OnnxValues castMap(const ValueNode& node) {
  const OnnxValue& map = mapInput(node);
  const std::string type = node.text("cast_to");
  if (map.form.hasStringKeys) node.fail("its keys must be integers");
  if (map.form.holdsStrings != (type == "TO_STRING")) node.refuse("a cast between strings and numbers");
  const Value keys = cast(map.keys, DType::I64);
  Value row;
  if (node.text("map_form") == "DENSE") {
    row = unsqueeze(take(map.data, leastPositions(keys, keys.size(0)), 0), {0});
  } else {
    const Dim width = node.asSize(node.integer("max_map"), "'max_map'");
    const Value positions = checked(keys, keys >= 0, "its map has the negative key {}", {keys});
    row = spreadOut(node, map, min(positions, fromSize(node.graph(), width)), width).data;
  }
  OnnxValue result = cast(row, type == "TO_FLOAT" ? DType::F32 : DType::I64);
  result.form.holdsStrings = map.form.holdsStrings;
  return {result};
}

OnnxValues zipMap(const ValueNode& node) {
  const Labels labels(node, "classlabels_int64s");
  const Value scores = rowsOf(node, node.tensorInput(0));
  if (scores.dtype() != DType::F32) node.fail("its input must be float32");
  OnnxValue maps = conform(scores, {scores.size(0), labels.count()}, "its input");
  maps.keys = labels.values;
  maps.form.isMap = true;
  maps.form.hasStringKeys = labels.areStrings;
  return {maps};
}

}  // namespace

std::vector<ValueOperator> mapOperators() {
  return {
      {"CastMap", castMap, kMlDomain, true},
      {"DictVectorizer", dictVectorizer, kMlDomain, true},
      {"ZipMap", zipMap, kMlDomain},
  };
}

}  // namespace vmx::compiler
