// Operators that repeat, border, mask or rearrange a tensor.

#include "compiler/onnx/operators.h"
#include "compiler/onnx/values/axis_list.h"

namespace vmx::compiler {
namespace {

/// Where a position that may lie outside an axis of `size` elements takes its value from.
using Border = Dim (*)(Dim position, Dim size);

Border borderOf(const Node& node, const std::string& mode) {
  if (mode == "edge") return [](Dim position, Dim size) { return clamp(position, 0, size - 1); };
  if (mode == "wrap") return [](Dim position, Dim size) { return floorMod(position, size); };
  if (mode != "reflect") node.fail({"its mode '{}' is unknown", mode});
  return [](Dim position, Dim size) {
    const Dim period = max(2 * size - 2, 1);
    const Dim phase = floorMod(position, period);
    return min(phase, period - phase);
  };
}

/// What a negative amount cuts off is no part of the border.
Value extendAxis(const Node& node, Value x, int axis, Dim before, Dim after, Border border) {
  const Dim left = x.size(axis) + min(before, 0) + min(after, 0);
  node.require(isAtMost(either(isLess(0, before), isLess(0, after)), left),
               {"the pads {} and {} leave nothing to repeat of axis {} of {}", before, after, axis, x.shape()});
  const Dim size = max(left, 0);
  x = slice(x, axis, max(-before, 0), size);
  before = max(before, 0);
  after = max(after, 0);
  auto stretch = [&](Dim start, Dim count) {
    return reindex(x, replaced(x.shape(), axis, count),
                   [&](const Index& at) { return replaced(at, axis, border(start + at[axis], size)); });
  };
  if (axis < x.rank() - 1) return stretch(-before, before + size + after);
  // Apart from its borders, a row is then copied by whole vectors.
  return concat({stretch(-before, before), x, stretch(size, after)}, axis);
}

Value padFill(const Node& node) {
  const DType dtype = node.input(0).dtype();
  if (node.hasInput(2) && node.input(2).count() != 0) return node.scalarInput(2);
  return scalar(node.graph(), dtype, node.has("value") ? node.real("value") : 0);
}

Value padOperator(const Node& node) {
  Value x = node.input(0);
  const AxisList axes(node, node.hasInput(3) ? listOperand(node, "axes", 3) : iota(node.graph(), {x.rank()}, 0),
                      x.rank());
  Value pads = listOperand(node, "pads", 1);
  if (!pads) node.fail("it lacks its pads");
  pads = conform(pads, {2 * axes.length()}, "'pads'");
  const Shape before = axes.spread(slice(pads, 0, 0, axes.length()), 0, "'pads'");
  const Shape after = axes.spread(slice(pads, 0, axes.length(), axes.length()), 0, "'pads'");

  const Message failure("cannot pad {} by {} before and {} after", x.shape(), before, after);
  for (const Dim amount : join(before, after)) node.require(isWithin(amount, -kMaxElements, kMaxElements), failure);
  Shape shape = x.shape();
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Dim size = shape[axis] + before[axis] + after[axis];
    node.require(isAtMost(0, size), failure);
    shape[axis] = max(simplify(size), 0);
  }

  const std::string mode = node.text("mode");
  if (mode == "constant") {
    auto source = [&](Index at) {
      for (size_t axis = 0; axis < at.size(); ++axis) at[axis] = at[axis] - before[axis];
      return at;
    };
    return pad(x, shape, source, padFill(node));
  }
  const Border border = borderOf(node, mode);
  for (int axis = x.rank() - 1; axis >= 0; --axis) {
    if (before[axis] != 0 || after[axis] != 0) x = extendAxis(node, x, axis, before[axis], after[axis], border);
  }
  return x;
}

Value tile(const Node& node) {
  const Value x = node.input(0);
  const Shape repeats = node.elements(conform(listOperand(node, "repeats", 1), {x.rank()}, "'repeats'"));
  Shape shape = x.shape();
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Dim times = node.asSize(repeats[axis], "a repeat");
    if (!node.graph().scope().isKnownOnEntry(times)) {
      node.require(isAtMost(times, floorDiv(kMaxElements, max(shape[axis], 1))),
                   {"repeating {} by {} gives too many elements", x.shape(), repeats});
    }
    shape[axis] = shape[axis] * times;
  }
  // With an axis for its repeats, one axis of known repeats is copied in long runs and without divisions.
  const auto isRepeated = [](Dim times) { return times != 1; };
  if (std::ranges::count_if(repeats, isRepeated) == 1 && isStatic(repeats) && x.rank() < kMaxRank) {
    const int axis = static_cast<int>(std::ranges::find_if(repeats, isRepeated) - repeats.begin());
    const Value spaced = unsqueeze(x, {axis});
    return reshape(broadcastTo(spaced, replaced(spaced.shape(), axis, repeats[axis])), shape);
  }
  return reindex(x, shape, [&](Index at) {
    for (int axis = 0; axis < x.rank(); ++axis) at[axis] = x.size(axis) == 1 ? 0 : floorMod(at[axis], x.size(axis));
    return at;
  });
}

/// For each element of a matrix, how far above the main diagonal it is.
Value diagonalsOf(Value x) {
  return tabulate(x.graph(), {DType::I64, slice(x.shape(), -2)}, [](const Index& at) { return at[1] - at[0]; });
}

Value trilu(const Node& node) {
  const Value x = node.input(0, 2);
  const Value k = node.hasInput(1) ? node.scalarInput(1) : fromSize(node.graph(), 0);
  return where(node.flag("upper") ? diagonalsOf(x) >= k : diagonalsOf(x) <= k, x, 0);
}

Value eyeLike(const Node& node) {
  const Value x = node.input(0);
  if (x.rank() != 2) node.fail({"its input has shape {}, but must be a matrix", x.shape()});
  return cast(equal(diagonalsOf(x), fromSize(node.graph(), node.integer("k"))),
              node.has("dtype") ? node.dtype("dtype") : x.dtype());
}

Value oneHot(const Node& node) {
  Value hot = cast(node.input(0), DType::I64);
  const int axis = node.axis(node.integer("axis"), hot.rank() + 1);
  const Dim depth = node.asSize(node.elements(cast(node.scalarInput(1), DType::I64))[0], "its depth");
  const Value values = conform(node.input(2), {2}, "'values'");
  if (node.opset() >= 11) hot = where(hot < 0, hot + fromSize(node.graph(), depth), hot);
  hot = unsqueeze(hot, {axis});
  const Shape shape = replaced(hot.shape(), axis, depth);
  return where(equal(broadcastTo(hot, shape), iota(node.graph(), shape, axis)), pick(values, 0, 1), pick(values, 0, 0));
}

/// How DepthToSpace and SpaceToDepth share the channels out over blocks.
struct Blocks {
  explicit Blocks(const Node& node) : side(node.integer("blocksize")) {
    const std::string mode = node.has("mode") ? node.text("mode") : "DCR";
    if (mode != "DCR" && mode != "CRD") node.fail({"its mode '{}' is unknown", mode});
    if (side.constant() < 1) node.fail({"its block size is {}, but must be positive", side});
    if (node.input(0).rank() != 4) node.fail({"its input has shape {}, but needs rank 4", node.input(0).shape()});
    channelFirst = mode == "CRD";
  }

  Dim side;
  bool channelFirst = false;
};

Dim dividedSize(const Node& node, int axis, Dim parts) {
  const Value x = node.input(0);
  node.require(isEqual(floorMod(x.size(axis), parts), 0),
               {"axis {} of {} is not a multiple of {}", axis, x.shape(), parts});
  return floorDiv(x.size(axis), parts);
}

Value depthToSpace(const Node& node) {
  const Blocks blocks(node);
  const Value x = node.input(0);
  const Dim side = blocks.side;
  const Dim channels = dividedSize(node, 1, side * side);
  const Value split = reindex(x, {x.size(0), channels, x.size(2), side, x.size(3), side}, [&](const Index& at) {
    const Dim inBlock = at[3] * side + at[5];
    return Index{at[0], blocks.channelFirst ? at[1] * side * side + inBlock : inBlock * channels + at[1], at[2], at[4]};
  });
  return reshape(split, {x.size(0), channels, x.size(2) * side, x.size(3) * side});
}

Value spaceToDepth(const Node& node) {
  const Blocks blocks(node);
  const Value x = node.input(0);
  const Dim side = blocks.side;
  const Dim height = dividedSize(node, 2, side);
  const Dim width = dividedSize(node, 3, side);
  const Value split = reindex(x, {x.size(0), x.size(1), side, side, height, width}, [&](const Index& at) {
    return Index{at[0], at[1], at[4] * side + at[2], at[5] * side + at[3]};
  });
  return reshape(moveAxis(split, 1, blocks.channelFirst ? 1 : 3), {x.size(0), x.size(1) * side * side, height, width});
}

Value reverseSequence(const Node& node) {
  const Value x = node.input(0, 2);
  const std::vector<int> axes = node.axes({node.integer("batch_axis"), node.integer("time_axis")}, 2);
  const int time = axes[1];
  const Value steps = fromSize(node.graph(), x.size(time));
  Value lengths = conform(node.input(1), {x.size(axes[0])}, "'sequence_lens'");
  lengths = checked(lengths, (lengths >= 0) & (lengths <= steps), "the length {} is out of range for {} steps",
                    {lengths, steps});

  const Shape grid = slice(x.shape(), 0, 2);
  lengths = broadcastTo(unsqueeze(lengths, {time}), grid);
  const Value step = iota(node.graph(), grid, time);
  const Value source = where(step < lengths, lengths - step - 1, step);
  const Index at = axesOf(x);
  return gather(x, x.shape(), at, {time}, {reindex(source, x.shape(), slice(at, 0, 2))});
}

}  // namespace

std::vector<Operator> layoutOperators() {
  return {
      {"DepthToSpace", depthToSpace},       {"EyeLike", eyeLike},           {"OneHot", oneHot}, {"Pad", padOperator},
      {"ReverseSequence", reverseSequence}, {"SpaceToDepth", spaceToDepth}, {"Tile", tile},     {"Trilu", trilu},
  };
}

}  // namespace vmx::compiler
