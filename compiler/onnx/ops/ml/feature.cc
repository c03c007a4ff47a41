// The operators of ai.onnx.ml that pick and scale numeric features.

#include <cmath>

#include "compiler/onnx/model/runtime_schemas.h"
#include "compiler/onnx/ops/floats.h"
#include "compiler/onnx/ops/ml/scores.h"

namespace vmx::compiler {
namespace {

/// A vector with one number, or one for each feature, in the dtype of x.
Value byFeature(Value numbers, Value x) { return expandTo(cast(numbers, x.dtype()), x.shape()); }

Value arrayFeatureExtractor(const Node& node) {
  const Value x = node.input(0, 1);
  const Value table = x.rank() == 1 ? unsqueeze(x, {0}) : x;
  return take(table, reshape(node.input(1), {node.input(1).count()}), table.rank() - 1);
}

Value binarizer(const Node& node) {
  return cast(asReal(node.input(0)) > node.real("threshold"), node.input(0).dtype());
}

/// Each input is cut or padded to its stated width.
Value featureVectorizer(const Node& node) {
  const std::vector<int64_t> widths = node.integers("inputdimensions");
  if (widths.size() != node.inputs().size())
    node.fail({"it has {} inputs, but {} widths", node.inputs().size(), widths.size()});
  std::vector<Value> parts;
  for (size_t k = 0; k < widths.size(); ++k) {
    const Value x = cast(node.input(k, 1), DType::F32);
    const Value rows = x.rank() == 1 ? unsqueeze(x, {0}) : reshape(x, {x.size(0), elementCount(slice(x.shape(), 1))});
    parts.push_back(pad(rows, {rows.size(0), node.asSize(widths[k], "a width")}, std::identity(),
                        scalar(node.graph(), DType::F32, 0)));
  }
  return concat(parts, 1);
}

Value imputer(const Node& node) {
  const Value x = node.input(0, 1);
  if (!isFloat(x.dtype())) {
    const Value isMissing = equal(cast(x, DType::I64), fromSize(node.graph(), node.integer("replaced_value_int64")));
    return where(isMissing, byFeature(vectorOf(node.graph(), DType::I64, node.integers("imputed_value_int64s")), x), x);
  }
  const double missing = node.real("replaced_value_float");
  return where(std::isnan(missing) ? isNan(x) : equal(x, missing), byFeature(floatsOf(node, "imputed_value_floats"), x),
               x);
}

Value normalizer(const Node& node) {
  const Value x = rowsOf(node, cast(node.input(0), DType::F32));
  const std::string name = node.text("norm");
  if (name != "MAX" && name != "L1" && name != "L2") node.fail({"'norm' is '{}', but must be MAX, L1 or L2", name});
  const Value norm = name == "MAX"  ? reduce(ScalarOp::Max, x, {1}, true)
                     : name == "L1" ? sum(abs(x), {1}, true)
                                    : sqrt(sum(x * x, {1}, true));
  return reshape(x / where(equal(norm, 0), 1, norm), node.input(0).shape());
}

Value scaler(const Node& node) {
  Value x = node.input(0, 1);
  if (!isFloat(x.dtype())) x = cast(x, DType::F32);
  if (!node.reals("offset").empty()) x = x - byFeature(floatsOf(node, "offset"), x);
  if (!node.reals("scale").empty()) x = x * byFeature(floatsOf(node, "scale"), x);
  return cast(x, DType::F32);
}

}  // namespace

std::vector<Operator> featureOperators() {
  return {
      {"ArrayFeatureExtractor", arrayFeatureExtractor, kMlDomain},
      {"Binarizer", binarizer, kMlDomain},
      {"FeatureVectorizer", featureVectorizer, kMlDomain},
      {"Imputer", imputer, kMlDomain},
      {"Normalizer", normalizer, kMlDomain},
      {"Scaler", scaler, kMlDomain},
  };
}

}  // namespace vmx::compiler
