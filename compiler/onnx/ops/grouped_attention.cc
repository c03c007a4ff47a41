// ONNX Runtime's GroupQueryAttention. Each sequence of the batch has a length of its own, and its new keys go into the
// cache straight after its old ones; rows past them are 0.

#include "compiler/onnx/ops/grouped_attention.h"

#include <array>

#include "compiler/ir/control.h"
#include "compiler/onnx/ops/floats.h"
#include "compiler/onnx/ops/heads.h"

namespace vmx::compiler {
namespace {

enum Input : uint8_t {
  QueryInput,
  KeyInput,
  ValueInput,
  PastKeyInput,
  PastValueInput,
  LastPositionsInput,
  TotalLengthInput,
  CosinesInput,
  SinesInput,
  PositionsInput,
  BiasInput,
  SinkInput,
  FirstUnsupportedInput
};

class GroupQueryAttention {
 public:
  explicit GroupQueryAttention(const Node& node)
      : node_(node),
        graph_(node.graph()),
        batch_(node.input(QueryInput, 3).size(0)),
        fresh_(node.input(QueryInput).size(1)),
        borrowsCache_(hasNoKeys()) {}

  Results lower() {
    auto [query, key, value] = operands();
    findLengths();
    if (node_.flag("do_rotary")) {
      query = rotated(query);
      if (!borrowsCache_) key = rotated(key);
    }
    key = cacheWith(key, PastKeyInput);
    value = cacheWith(value, PastValueInput);
    const Dim used = greatestStart_ + fresh_;
    const Value scores = scoresOf(node_, query, slice(key, 2, 0, used));
    return {weighValues(node_, weightsOf(scores), slice(value, 2, 0, used), hiddenRows(scores.shape())), key, value};
  }

 private:
  bool hasNoKeys() const {
    if (!node_.hasInput(KeyInput) || !node_.hasInput(PastKeyInput)) return false;
    const Dim keys = node_.input(KeyInput, 3).size(1);
    return keys != fresh_ && node_.decide(isEqual(keys, 0), 2) == 1;
  }

  std::array<Value, 3> operands() const {
    const int64_t heads = headCount(node_, "num_heads");
    const int64_t shared = headCount(node_, "kv_num_heads");
    if (!node_.hasInput(KeyInput)) {
      const Value all = splitHeads(node_, node_.input(QueryInput), Dim(heads) + 2 * Dim(shared));
      return {slice(all, 1, 0, heads), slice(all, 1, heads, shared), slice(all, 1, heads + shared, shared)};
    }
    const Value query = splitHeads(node_, node_.input(QueryInput), heads);
    auto byHead = [&](Input input) {
      const Shape shape = {batch_, borrowsCache_ ? 0 : fresh_, shared * query.size(3)};
      return splitHeads(node_, conform(node_.input(input), shape, fmt::format("its input {}", int{input})), shared);
    };
    return {query, byHead(KeyInput), byHead(ValueInput)};
  }

  void findLengths() {
    const Value given = node_.input(LastPositionsInput);
    node_.require(isEqual(given.count(), batch_), {"it has {} lengths for {} sequences", given.count(), batch_});
    last_ = reshape(cast(given, DType::I64), {batch_, 1});
    const Dim total = node_.asSize(node_.elements(node_.scalarInput(TotalLengthInput))[0], "the total length");
    const Dim past = node_.hasInput(PastKeyInput) ? inputOfRank(node_, PastKeyInput, 4).size(2) : 0;
    length_ = max(total, past);
    // A prompt starts at 0, and its shorter sequences are padded at the end.
    starts_ = (last_ + fromSize(graph_, 1 - fresh_)) * fromSize(graph_, isNot(isEqual(fresh_, total)));
    const Value bounds = concat({reduce(ScalarOp::Min, starts_, {0}, false), reduce(ScalarOp::Max, starts_, {0}, false),
                                 reduce(ScalarOp::Min, last_, {0}, false), reduce(ScalarOp::Max, last_, {0}, false)},
                                0);
    std::vector<Dim> read = node_.elements(bounds);
    for (Dim& bound : read) bound = select(isEqual(batch_, 0), 0, bound);
    node_.require(both(isAtMost(0, min(read[0], read[2])), isAtMost(max(read[1] + fresh_, read[3] + 1), length_)),
                  {"sequences that end at {} to {} do not fit {} new tokens and a total length of {}", read[2], read[3],
                   fresh_, length_});
    const Dim needed = borrowsCache_ ? length_ : read[1];
    node_.require(isAtMost(needed, past), {"its cache has {} positions, but a sequence needs {}", past, needed});
    leastStart_ = clamp(read[0], 0, past);
    greatestStart_ = max(read[1], 0);
  }

  /// [batch, fresh]
  Value places() const { return starts_ + iota(graph_, {1, fresh_}, 1); }

  Value rotated(Value x) const {
    const Value positions = node_.hasInput(PositionsInput)
                                ? conform(node_.input(PositionsInput), {batch_, fresh_}, "its positions")
                                : places();
    return rotate(node_, x, rowsAt(inputOfRank(node_, CosinesInput, 2), positions),
                  rowsAt(inputOfRank(node_, SinesInput, 2), positions), node_.flag("rotary_interleaved"));
  }

  /// The rows of the new cache from the least start on, for sequences of any lengths.
  Value raggedRows(Value rows, Value past) const {
    const Shape shape = replaced(rows.shape(), 2, max(length_ - leastStart_, 0));
    const Value zero = scalar(graph_, rows.dtype(), 0);
    const Value start = unsqueeze(starts_, {2, 3}) - fromSize(graph_, leastStart_);
    const Value row = iota(graph_, {1, 1, shape[2], 1}, 2) - start;
    // A row of zeros follows the new ones.
    const Value padded = pad(rows, replaced(rows.shape(), 2, fresh_ + 1), std::identity(), zero);
    const Value source = broadcastTo(min(max(row, 0), fromSize(graph_, fresh_)), shape);
    const Value added = gather(padded, shape, graph_.scope().indices(shape), {2}, {source});
    if (!past) return added;
    const Value kept = pad(past, shape, [&](const Index& at) { return replaced(at, 2, leastStart_ + at[2]); }, zero);
    return where(row < 0, kept, added);
  }

  /// Where all sequences end together, as they do in a batch of one, only the new rows are written.
  Value cacheWith(Value rows, Input input) const {
    if (!node_.hasInput(PastKeyInput)) return raggedRows(rows, {});
    const Value past = conform(node_.input(input), replaced(rows.shape(), 2, node_.input(PastKeyInput).size(2)),
                               input == PastKeyInput ? "the cache of keys" : "the cache of values");
    if (borrowsCache_) return past;
    Region aligned = graph_.buildRegion([&](Region& region) { region.results = {rows}; });
    Region ragged = graph_.buildRegion([&](Region& region) { region.results = {raggedRows(rows, past)}; });
    const Dim isAligned = isEqual(leastStart_ + fresh_, length_);
    const Value tail = joinBranches(graph_, isAligned, std::move(aligned), std::move(ragged)).values[0];
    const Shape shape = replaced(rows.shape(), 2, max(length_ - leastStart_, 0));
    return concat({slice(past, 2, 0, leastStart_), reindex(tail, shape, graph_.scope().indices(shape))}, 2);
  }

  Value biasFor(const Shape& scores) const {
    const Value bias = inputOfRank(node_, BiasInput, 4);
    node_.require(isAtMost(scores[3], bias.size(3)), {"its bias covers {} of {} keys", bias.size(3), scores[3]});
    return slice(bias, 3, 0, scores[3]);
  }

  /// With -inf for the keys that come after a query or before its window.
  Value masked(Value scores) const {
    const Value key = iota(graph_, {1, 1, 1, scores.size(3)}, 3);
    const Value newest = unsqueeze(min(places(), last_), {1, 3});
    scores = where(key <= newest, scores, -kInfinity);
    const int64_t window = node_.integer("local_window_size");
    return window < 0 ? scores : where(key > newest - fromSize(graph_, window), scores, -kInfinity);
  }

  /// The queries from which the bias hides every key. Their softmax is NaN, and their result is 0.
  Value hiddenRows(const Shape& scores) const {
    if (!node_.hasInput(BiasInput)) return {};
    return equal(reduce(ScalarOp::Max, masked(widened(biasFor(scores))), {3}, true), -kInfinity);
  }

  Value weightsOf(Value scores) const {
    const Shape shape = scores.shape();
    if (const double cap = node_.real("softcap"); cap > 0) scores = tanh(scores / cap) * cap;
    if (node_.hasInput(BiasInput)) scores = scores + expandTo(cast(biasFor(shape), scores.dtype()), shape);
    scores = masked(scores);
    if (!node_.hasInput(SinkInput) && node_.integer("smooth_softmax") != 1) return softmax(scores, 3);

    // One more score takes its share of the weight.
    const Value sink = node_.hasInput(SinkInput)
                           ? unsqueeze(conform(node_.input(SinkInput), {shape[1]}, "its sinks"), {1, 2})
                           : scalar(graph_, scores.dtype(), 0);
    const Value all = concat({scores, broadcastTo(cast(sink, scores.dtype()), replaced(shape, 3, 1))}, 3);
    return slice(softmax(all, 3), 3, 0, shape[3]);
  }

  const Node& node_;
  Graph& graph_;
  Dim batch_;
  Dim fresh_;
  /// The layer has no keys of its own, and reads the cache of another, which already holds the new tokens.
  bool borrowsCache_;
  Dim length_;  // of the new cache
  // For each sequence, as [batch, 1]: the place of its first new token, and of its last real one.
  Value starts_;
  Value last_;
  Dim leastStart_;
  Dim greatestStart_;
};

}  // namespace

Results groupQueryAttention(const Node& node) {
  refuseInputsFrom(node, FirstUnsupportedInput);
  if (node.text("k_quant_type") != "NONE" || node.text("v_quant_type") != "NONE") node.refuse("a quantised cache");
  if (node.flag("sliding_window_cache")) node.refuse("'sliding_window_cache'");
  if (!node.flag("causal")) node.refuse("'causal' = 0");
  return GroupQueryAttention(node).lower();
}

}  // namespace vmx::compiler
