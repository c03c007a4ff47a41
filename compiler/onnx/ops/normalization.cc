// Softmax and the normalisations.

#include "compiler/onnx/operators.h"
#include "compiler/onnx/ops/floats.h"

namespace vmx::compiler {
namespace {

/// Before opset 13, softmax and its kin take all axes from `axis` on as one.
Value alongSoftmaxAxis(const Node& node, const std::function<Value(Value, int)>& apply) {
  const Value x = node.input(0);
  const int axis = node.axis(node.integer("axis"), x.rank());
  if (node.opset() >= 13) return apply(x, axis);
  const Shape rows = join(slice(x.shape(), 0, axis), Shape{elementCount(slice(x.shape(), axis))});
  return reshape(apply(reshape(x, rows), axis), x.shape());
}

Value logSoftmax(Value x, int axis) {
  const Value wide = widened(x);
  const Value shifted = wide - reduce(ScalarOp::Max, wide, {axis}, true);
  // The peak's 1 is kept out of the sum, where it would swallow the others.
  const Value isPeak = equal(shifted, 0);
  const Value ties = sum(cast(isPeak, wide.dtype()), {axis}, true) - 1;
  const Value others = where(isPeak, 0, map(ScalarOp::ExpBelowOne, {shifted}));
  return cast(shifted - log1p(sum(others, {axis}, true) + ties), x.dtype());
}

Value hardmax(Value x, int axis) {
  const Value position = iota(x.graph(), x.shape(), axis);
  const Value isPeak = equal(x, reduce(ScalarOp::Max, x, {axis}, true)) | isNan(x);
  const Value first = reduce(ScalarOp::Min, where(isPeak, position, static_cast<double>(kMaxElements)), {axis}, true);
  return cast(equal(position, first), x.dtype());
}

/// An input with the sizes of `axes` axes of x from its channels on, ready to meet x.
Value perChannel(const Node& node, size_t number, Value x, int axes = 1) {
  const Shape shape = x.rank() == 1 ? Shape{1} : slice(x.shape(), 1, 1 + axes);
  const Value values = conform(cast(node.input(number), x.dtype()), shape, fmt::format("its input {}", number));
  return reshape(values, join(shape, Shape(std::max(x.rank() - 1 - axes, 0), 1)));
}

Results batchNormalization(const Node& node) {
  const Value x = widened(node.input(0, 1));
  const int axes = node.integer("spatial", 1) != 0 ? 1 : x.rank() - 1;
  auto parameter = [&](size_t number) { return perChannel(node, number, x, axes); };
  auto normalized = [&](Value average, Value variance) {
    const Value factor = parameter(1) / sqrt(variance + node.real("epsilon"));
    return cast((x - average) * factor + parameter(2), node.input(0).dtype());
  };
  if (!node.flag("training_mode")) return normalized(parameter(3), parameter(4));

  std::vector<int> others = axesFrom(0, x.rank());
  std::erase(others, 1);
  const Value average = mean(x, others, true);
  const Value variance = mean((x - average) * (x - average), others, true);
  auto running = [&](size_t number, Value current) {
    const double momentum = node.real("momentum");
    const Value next = parameter(number) * momentum + current * (1 - momentum);
    return cast(reshape(next, {next.count()}), node.input(number).dtype());
  };
  return {normalized(average, variance), running(3, average), running(4, variance)};
}

Value instanceNormalization(const Node& node) {
  const Value x = widened(node.input(0, 2));
  const Value y = normalize(x, 2, node.real("epsilon"), true);
  return cast(y * perChannel(node, 1, x) + perChannel(node, 2, x), node.input(0).dtype());
}

Value groupNormalization(const Node& node) {
  const Value x = widened(node.input(0, 2));
  const int64_t groups = node.integer("num_groups");
  if (groups < 1) node.fail({"'num_groups' is {}, but must be positive", groups});
  node.require(isEqual(floorMod(x.size(1), groups), 0), {"{} channels do not make {} groups", x.size(1), groups});
  const Shape rows = {x.size(0), groups, floorDiv(x.size(1), groups) * elementCount(slice(x.shape(), 2))};
  Value y = normalize(reshape(x, rows), 2, node.real("epsilon"), true);
  if (node.opset() >= 21) y = reshape(y, x.shape());  // before, scale and bias are by group
  return cast(reshape(y * perChannel(node, 1, y) + perChannel(node, 2, y), x.shape()), node.input(0).dtype());
}

Value rmsNormalization(const Node& node) {
  const Value x = node.input(0);
  const Value scale = node.input(1);
  const Value y = normalize(x, node.axis(node.integer("axis"), x.rank()), node.real("epsilon"), false);
  return cast(y, scale.dtype()) * expandTo(scale, x.shape());
}

Value lpNormalization(const Node& node) {
  const Value x = widened(node.input(0));
  const int axis = node.axis(node.integer("axis"), x.rank());
  const int64_t p = node.integer("p");
  if (p != 1 && p != 2) node.fail({"'p' is {}, but must be 1 or 2", p});
  // Scaled first, so that the sum neither overflows nor vanishes.
  const Value peak = reduce(ScalarOp::Max, abs(x), {axis}, true);
  const Value scaled = x / where((peak > 0) & (peak < kInfinity), peak, 1);
  const Value norm = p == 1 ? sum(abs(scaled), {axis}, true) : sqrt(sum(scaled * scaled, {axis}, true));
  return cast(scaled / where(equal(norm, 0), 1, norm), node.input(0).dtype());
}

Value meanVarianceNormalization(const Node& node) {
  const Value x = widened(node.input(0));
  std::vector<int> axes = node.axesOrAll(x.rank());
  if (node.opset() < 9 && !node.flag("across_channels")) std::erase(axes, 1);
  const Value deviation = x - mean(x, axes, true);
  if (node.integer("normalize_variance", 1) == 0) return cast(deviation, node.input(0).dtype());
  const double epsilon = node.has("epsilon") ? node.real("epsilon") : 1e-9;
  return cast(deviation / (sqrt(mean(deviation * deviation, axes, true)) + epsilon), node.input(0).dtype());
}

Value localResponseNormalization(const Node& node) {
  const Value x = widened(node.input(0, 2));
  const int64_t size = node.integer("size");
  if (size < 1) node.fail({"'size' is {}, but must be positive", size});
  const Value window = pad(
      x, join(x.shape(), Shape{size}),
      [&](const Index& at) { return replaced(slice(at, 0, -1), 1, at[1] + at.back() - (size - 1) / 2); },
      scalar(node.graph(), x.dtype(), 0));
  const Value squares = sum(window * window, {x.rank()}, false);
  const Value base = node.real("bias") + node.real("alpha") / static_cast<double>(size) * squares;
  return cast(x / pow(base, node.real("beta")), node.input(0).dtype());
}

Results layerNormalization(const Node& node) {
  const Value x = node.input(0);
  const int axis = node.axis(node.integer("axis"), x.rank());
  const double epsilon = node.real("epsilon");
  Value y = normalize(x, axis, epsilon, true) * expandTo(node.input(1), x.shape());
  if (node.hasInput(2)) y = y + expandTo(node.input(2), x.shape());
  if (node.outputCount() == 1) return y;

  const std::vector<int> axes = axesFrom(axis, x.rank());
  const Value stashed = cast(x, node.dtype("stash_type"));
  if (!isFloat(stashed.dtype())) node.fail("its attribute 'stash_type' must be a floating-point type");
  const Value average = mean(stashed, axes, true);
  const Value deviation = stashed - average;
  return {y, average, 1 / sqrt(mean(deviation * deviation, axes, true) + epsilon)};
}

}  // namespace

std::vector<Operator> normalizationOperators() {
  return {
      {"BatchNormalization", batchNormalization},
      {"GroupNormalization", groupNormalization},
      {"Hardmax", [](const Node& node) { return alongSoftmaxAxis(node, hardmax); }},
      {"InstanceNormalization", instanceNormalization},
      {"LRN", localResponseNormalization},
      {"LayerNormalization", layerNormalization},
      {"LogSoftmax", [](const Node& node) { return alongSoftmaxAxis(node, logSoftmax); }},
      {"LpNormalization", lpNormalization},
      {"MeanVarianceNormalization", meanVarianceNormalization},
      {"RMSNormalization", rmsNormalization},
      {"Softmax", [](const Node& node) { return alongSoftmaxAxis(node, softmax); }},
  };
}

}  // namespace vmx::compiler
