// ONNX Runtime's Attention and MultiHeadAttention. ONNX's own Attention is expanded from its function body.

#include <array>

#include "compiler/onnx/model/runtime_schemas.h"
#include "compiler/onnx/operators.h"
#include "compiler/onnx/ops/floats.h"
#include "compiler/onnx/ops/grouped_attention.h"
#include "compiler/onnx/ops/heads.h"

namespace vmx::compiler {
namespace {

/// Where a mask of ends, of ends and starts, or of flags leaves a key to be seen.
Value visibleKeys(const Node& node, Value mask, const Shape& scores) {
  const Dim batch = scores[0];
  mask = cast(mask, DType::I64);
  if (mask.rank() == 3) return unsqueeze(conform(mask, {batch, scores[2], scores[3]}, "its mask"), {1}) > 0;
  if (mask.rank() == 2) return unsqueeze(expandTo(mask, {batch, scores[3]}), {1, 2}) > 0;
  if (mask.rank() != 1) node.refuse({"a mask of shape {}", mask.shape()});

  const Dim hasStarts = isLess(batch, mask.size(0));
  node.require(isEqual(mask.size(0), batch + batch * hasStarts),
               {"its mask has {} numbers, but needs one or two for each of {} sequences", mask.size(0), batch});
  const Value key = iota(node.graph(), {1, 1, 1, scores[3]}, 3);
  auto bounds = [&](Dim first) { return unsqueeze(slice(mask, 0, first, batch), {1, 2, 3}); };
  return (key < bounds(0)) & (key >= bounds(batch * hasStarts) * fromSize(node.graph(), hasStarts));
}

/// Query, key and value are by head. The last `fresh` keys are those of this call; the mask and the bias may be empty.
Value attend(const Node& node, const std::array<Value, 3>& operands, Dim fresh, Value mask, Value bias) {
  Value scores = scoresOf(node, operands[0], operands[1]);
  const Shape shape = scores.shape();
  Value penalty = scalar(node.graph(), scores.dtype(), 0);
  if (mask) penalty = where(visibleKeys(node, mask, shape), penalty, node.real("mask_filter_value"));
  if (node.flag("unidirectional")) {
    const Value isLater = tabulate(node.graph(), {DType::Bool, {shape[2], shape[3]}}, [&](const Index& at) {
      return both(isLess(shape[3] - fresh + at[0], at[1]), isLess(1, shape[2]));
    });
    penalty = where(isLater, std::numeric_limits<float>::lowest(), penalty);
  }
  if (bias) penalty = expandTo(cast(bias, scores.dtype()), shape) + penalty;
  if (mask || bias || node.flag("unidirectional")) scores = scores + penalty;
  return weighValues(node, softmax(scores, 3), operands[2]);
}

Value optionalInput(const Node& node, size_t number) { return node.hasInput(number) ? node.input(number) : Value(); }

/// The parts of the last axis that have these sizes.
std::array<Value, 3> split(Value x, const Shape& sizes, std::string_view what) {
  const int axis = x.rank() - 1;
  x = conform(x, replaced(x.shape(), axis, sizes[0] + sizes[1] + sizes[2]), what);
  return {slice(x, axis, 0, sizes[0]), slice(x, axis, sizes[0], sizes[1]),
          slice(x, axis, sizes[0] + sizes[1], sizes[2])};
}

Results attention(const Node& node) {
  refuseInputsFrom(node, 6);
  for (const char* name : {"do_rotary", "past_present_share_buffer"}) {
    if (node.flag(name)) node.refuse({"'{}'", name});
  }
  const Value weights = inputOfRank(node, 1, 2);
  Value projected = matmul(inputOfRank(node, 0, 3), weights);
  if (node.hasInput(2)) projected = projected + conform(node.input(2), {weights.size(1)}, "its bias");
  const Shape sizes = node.asShape(node.list("qkv_hidden_sizes", 6).value_or(Shape(3, floorDiv(weights.size(1), 3))));
  if (sizes.size() != 3) node.fail("'qkv_hidden_sizes' must hold three sizes");
  std::array<Value, 3> operands = split(projected, sizes, "the projected input");
  for (Value& operand : operands) operand = splitHeads(node, operand, headCount(node, "num_heads"));

  Value present;
  if (node.hasInput(4) || node.hasOutput(1)) {
    present = concat({unsqueeze(operands[1], {0}), unsqueeze(operands[2], {0})}, 0);
    if (node.hasInput(4)) present = concat({node.input(4), present}, 3);
    operands = {operands[0], pick(present, 0, 0), pick(present, 0, 1)};
  }
  return {attend(node, operands, projected.size(1), optionalInput(node, 3), optionalInput(node, 5)), present};
}

/// Query, key and value by head, from any of the ways to pack them.
std::array<Value, 3> unpackOperands(const Node& node, int64_t heads) {
  auto unpack = [&](size_t number, int64_t parts, int64_t part) {
    const Value x = node.input(number);
    const Shape shape = {x.size(0), x.size(1), heads, parts, x.size(4)};
    return moveAxis(pick(conform(x, shape, fmt::format("its input {}", number)), 3, part), 2, 1);
  };
  if (node.input(0).rank() == 5) return {unpack(0, 3, 0), unpack(0, 3, 1), unpack(0, 3, 2)};
  const Value query = splitHeads(node, node.input(0), heads);
  if (node.input(1).rank() == 5) return {query, unpack(1, 2, 0), unpack(1, 2, 1)};
  if (node.input(1).rank() == 4) return {query, node.input(1), inputOfRank(node, 2, 4)};
  return {query, splitHeads(node, node.input(1), heads), splitHeads(node, node.input(2), heads)};
}

Results multiHeadAttention(const Node& node) {
  refuseInputsFrom(node, 8);
  const int64_t heads = headCount(node, "num_heads");
  std::array<Value, 3> operands = unpackOperands(node, heads);
  if (node.hasInput(3)) {
    const Shape sizes = {heads * operands[0].size(3), heads * operands[1].size(3), heads * operands[2].size(3)};
    const std::array<Value, 3> biases = split(inputOfRank(node, 3, 1), sizes, "its bias");
    // Keys and values that come by head are from a cache, and have their bias.
    const size_t biased = node.hasInput(1) && node.input(1).rank() == 4 ? 1 : 3;
    for (size_t k = 0; k < biased; ++k) {
      operands[k] = operands[k] + reshape(biases[k], {heads, 1, operands[k].size(3)});
    }
  }
  const Dim fresh = operands[1].size(2);
  if (node.hasInput(6) || node.hasInput(7)) {
    operands = {operands[0], concat({node.input(6), operands[1]}, 2), concat({node.input(7), operands[2]}, 2)};
  }
  return {attend(node, operands, fresh, optionalInput(node, 4), optionalInput(node, 5)), operands[1], operands[2]};
}

}  // namespace

std::vector<Operator> attentionOperators() {
  return {
      {"Attention", attention, kMicrosoftDomain},
      {"GroupQueryAttention", groupQueryAttention, kMicrosoftDomain},
      {"MultiHeadAttention", multiHeadAttention, kMicrosoftDomain},
  };
}

}  // namespace vmx::compiler
