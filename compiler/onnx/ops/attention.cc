// ONNX Runtime's Attention, QAttention and MultiHeadAttention. ONNX's own Attention is expanded from its function body.

#include <array>

#include "compiler/onnx/model/runtime_schemas.h"
#include "compiler/onnx/operators.h"
#include "compiler/onnx/ops/floats.h"
#include "compiler/onnx/ops/grouped_attention.h"
#include "compiler/onnx/ops/heads.h"
#include "compiler/onnx/ops/quantization.h"

namespace vmx::compiler {
namespace {

/// Where a mask of ends, of ends and starts, or of flags leaves a key to be seen.
Value visibleKeys(const Node& node, Value mask, const Shape& scores) {
  const Dim batch = scores[0];
  mask = cast(mask, DType::I64);
  if (mask.rank() == 4) {
    // It is made for the longest sequence, with a row for each position.
    node.require(both(isAtMost(scores[2], scores[3]), isAtMost(scores[3], min(mask.size(2), mask.size(3)))),
                 {"its mask of shape {} does not cover {} keys", mask.shape(), scores[3]});
    return expandTo(slice(slice(mask, 2, scores[3] - scores[2], scores[2]), 3, 0, scores[3]), replaced(scores, 1, 1)) >
           0;
  }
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

/// Query and key are by head. The last `fresh` keys are those of this call; the mask and the bias may be empty.
Value maskedScores(const Node& node, Value query, Value key, Dim fresh, Value mask, Value bias) {
  const Value scores = scoresOf(node, query, key);
  const Shape& shape = scores.shape();
  Value penalty = scalar(node.graph(), scores.dtype(), 0);
  if (mask) penalty = where(visibleKeys(node, mask, shape), penalty, node.real("mask_filter_value"));
  if (node.flag("unidirectional")) {
    const Value isLater = tabulate(node.graph(), {DType::Bool, {shape[2], shape[3]}}, [&](const Index& at) {
      return both(isLess(shape[3] - fresh + at[0], at[1]), isLess(1, shape[2]));
    });
    penalty = where(isLater, std::numeric_limits<float>::lowest(), penalty);
  }
  if (bias) penalty = expandTo(cast(bias, scores.dtype()), shape) + penalty;
  return mask || bias || node.flag("unidirectional") ? scores + penalty : scores;
}

/// The keys or the values of the past and of this call.
struct Cache {
  Value all;
  Value present;  // for the next call; it may be longer
};

/// With a `length`, the past is a buffer that is filled that far, and the new rows are written into it.
Cache extended(const Node& node, Value past, Value rows, std::optional<Dim> length) {
  const int axis = rows.rank() - 2;
  if (past.rank() != rows.rank()) node.fail({"its past has shape {}, but needs rank {}", past.shape(), rows.rank()});
  const Value all = concat({length ? slice(past, axis, 0, *length) : past, rows}, axis);
  if (!length) return {all, all};
  const Dim room = past.size(axis) - all.size(axis);
  node.require(isAtMost(0, room),
               {"its past has room for {} positions, but needs {}", past.size(axis), all.size(axis)});
  return {all,
          conform(concat({all, slice(past, axis, all.size(axis), max(room, 0))}, axis), past.shape(), "its present")};
}

Dim pastLength(const Node& node, size_t input) {
  return node.asSize(node.elements(node.scalarInput(input))[0], "the length of the past");
}

/// As in GPT-NeoX, for positions from `first` on.
Value rotated(const Node& node, Value x, Dim first) {
  constexpr double kBase = 10000;
  Graph& graph = node.graph();
  const Dim given = node.asSize(node.integer("rotary_embedding_dim", 0), "'rotary_embedding_dim'");
  const Dim pairs = floorDiv(given == 0 ? x.size(3) : given, 2);
  const Value exponents = cast(iota(graph, {pairs}, 0), DType::F32) / fromSize(graph, pairs, DType::F32);
  const Value positions = cast(iota(graph, {1, x.size(2), 1}, 1) + fromSize(graph, first), DType::F32);
  const Value angles = positions / pow(kBase, exponents);
  return rotate(node, x, map(ScalarOp::Cos, {angles}), map(ScalarOp::Sin, {angles}), false);
}

/// The parts of the last axis that have these sizes.
std::array<Value, 3> split(Value x, const Shape& sizes, std::string_view what) {
  const int axis = x.rank() - 1;
  x = conform(x, replaced(x.shape(), axis, sizes[0] + sizes[1] + sizes[2]), what);
  return {slice(x, axis, 0, sizes[0]), slice(x, axis, sizes[0], sizes[1]),
          slice(x, axis, sizes[0] + sizes[1], sizes[2])};
}

/// What Attention and QAttention have at different inputs. All but the first may be empty.
struct SelfAttention {
  Value projected;
  Value mask;
  Value past;
  Value bias;
  std::optional<Dim> pastLength;
};

Results selfAttention(const Node& node, const SelfAttention& given) {
  Value projected = given.projected;
  const Dim width = projected.size(2);
  if (node.hasInput(2)) projected = projected + conform(cast(node.input(2), projected.dtype()), {width}, "its bias");
  const std::vector<int64_t> listed = node.integers("qkv_hidden_sizes");
  const Shape sizes = listed.empty() ? Shape(3, floorDiv(width, 3)) : node.asShape({listed.begin(), listed.end()});
  if (sizes.size() != 3) node.fail("'qkv_hidden_sizes' must hold three sizes");
  std::array<Value, 3> operands = split(projected, sizes, "the projected input");
  for (Value& operand : operands) operand = splitHeads(node, operand, headCount(node, "num_heads"));
  auto& [query, key, value] = operands;
  if (given.past && given.past.rank() != 5) node.fail({"its past has shape {}, but needs rank 5", given.past.shape()});
  if (node.flag("do_rotary")) {
    const Dim first = given.pastLength.value_or(given.past ? given.past.size(3) : 0);
    query = rotated(node, query, first);
    key = rotated(node, key, first);
  }

  Cache cache;
  if (given.past || node.hasOutput(1)) {
    const Value both = concat({unsqueeze(key, {0}), unsqueeze(value, {0})}, 0);
    cache = given.past ? extended(node, given.past, both, given.pastLength) : Cache{both, both};
    key = pick(cache.all, 0, 0);
    value = pick(cache.all, 0, 1);
  }
  const Value scores = maskedScores(node, query, key, projected.size(1), given.mask, given.bias);
  return {weighValues(node, softmax(scores, 3), value), cache.present};
}

Results attention(const Node& node) {
  const bool sharesBuffer = node.flag("past_present_share_buffer") && node.hasInput(4);
  return selfAttention(node, {.projected = matmul(inputOfRank(node, 0, 3), inputOfRank(node, 1, 2)),
                              .mask = node.optionalInput(3),
                              .past = node.optionalInput(4),
                              .bias = node.optionalInput(5),
                              .pastLength = sharesBuffer ? std::optional(pastLength(node, 6)) : std::nullopt});
}

Results quantizedAttention(const Node& node) {
  const Value projected = scaledProduct({inputOfRank(node, 0, 3), node.optionalInput(6), node.scalarInput(3)},
                                        {inputOfRank(node, 1, 2), node.optionalInput(7), node.input(4)});
  return selfAttention(node, {.projected = cast(projected, node.input(2).dtype()),
                              .mask = node.optionalInput(5),
                              .past = node.optionalInput(8)});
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

/// In a beam search, a table [batch, beams, positions] tells from which beam each position of the past stems.
Value alongBeams(const Node& node, Value all, Dim past) {
  const Value table = cast(inputOfRank(node, 9, 3), DType::I64);
  const Dim beams = table.size(1);
  node.require(both(isEqual(table.size(0) * beams, all.size(0)), isAtMost(past, table.size(2))),
               {"its cache_indirection of shape {} does not fit a past of shape {}", table.shape(), all.shape()});
  const Value sources = checkedPositions(slice(table, 2, 0, past), beams) +
                        iota(node.graph(), {table.size(0), 1, 1}, 0) * fromSize(node.graph(), beams);
  const Shape shape = replaced(all.shape(), 2, past);
  const Value rows = broadcastTo(reshape(sources, {all.size(0), 1, past, 1}), shape);
  return concat(
      {gather(all, shape, node.graph().scope().indices(shape), {0}, {rows}), slice(all, 2, past, all.size(2) - past)},
      2);
}

Results multiHeadAttention(const Node& node) {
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
  auto cacheOf = [&](Value rows, size_t past) {
    if (!node.hasInput(6) && !node.hasInput(7)) return Cache{rows, rows};
    if (!node.hasInput(8)) return extended(node, node.input(past), rows, std::nullopt);
    const Dim length = pastLength(node, 8);
    Cache cache = extended(node, node.input(past), rows, length);
    if (node.hasInput(9)) cache.all = alongBeams(node, cache.all, length);
    return cache;
  };
  const Cache keys = cacheOf(operands[1], 6);
  const Cache values = cacheOf(operands[2], 7);
  const Value scores = maskedScores(node, operands[0], keys.all, fresh, node.optionalInput(4), node.optionalInput(5));
  return {weighValues(node, softmax(scores, 3), values.all), keys.present, values.present,
          cast(scores, operands[0].dtype())};
}

}  // namespace

std::vector<Operator> attentionOperators() {
  return {
      {"Attention", attention, kMicrosoftDomain},
      {"GroupQueryAttention", groupQueryAttention, kMicrosoftDomain},
      {"MultiHeadAttention", multiHeadAttention, kMicrosoftDomain},
      {"QAttention", quantizedAttention, kMicrosoftDomain},
  };
}

}  // namespace vmx::compiler
