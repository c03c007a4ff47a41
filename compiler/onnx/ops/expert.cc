// Mixtures of experts. The tokens are sorted by the experts that they chose, so that each expert's are rows of one
// matmul, and an expert that none chose costs nothing.

#include <numeric>

#include "compiler/ir/selection.h"
#include "compiler/onnx/model/runtime_schemas.h"
#include "compiler/onnx/operators.h"
#include "compiler/onnx/ops/floats.h"
#include "compiler/onnx/ops/heads.h"
#include "compiler/onnx/ops/named_activations.h"
#include "compiler/onnx/ops/quantization.h"

namespace vmx::compiler {
namespace {

class Mixture {
 public:
  Mixture(const Node& node, bool isQuantized)
      : node_(node), isQuantized_(isQuantized), experts_(inputOfRank(node, 2, 3).size(0)), k_(node.integer("k")) {
    constexpr int64_t kMostExperts = 4096;
    if (!experts_.isConstant() || experts_.constant() > kMostExperts)
      node.refuse({"a mixture of {} experts", experts_});
    if (k_ < 1 || k_ > experts_.constant()) node.fail({"'k' is {}, but must be 1 to {}", k_, experts_});
    if (node.flag("use_sparse_mixer")) node.refuse("'use_sparse_mixer'");
    if (isQuantized && (node.text("quant_type") != "int" || node.integer("weights_prepacked") == 1)) {
      node.refuse("a format of weights that only GPUs take");
    }
    refuseInputsFrom(node, kRouterWeightsInput + 1);
  }

  Value lower() const {
    Graph& graph = node_.graph();
    const Value input = node_.input(0, 2);
    const Dim tokens = elementCount(slice(input.shape(), 0, -1));
    const Value x = reshape(cast(input, DType::F32), {tokens, input.size(-1)});
    const Value scores = cast(conform(node_.input(1), {tokens, experts_}, "its router's scores"), DType::F32);
    const Value chosen = leastPositions(~sortKeys(scores), k_);

    const Dim choices = tokens * k_;
    const Value keys = cast(reshape(chosen, {choices}), DType::I32);
    const Value order = leastPositions(keys, choices);
    const Value sorted = take(x, order / static_cast<double>(k_), 0);
    const Value expert = cast(iota(graph, {experts_, 1}, 0), DType::I32);
    auto count = [&](Value holds) { return node_.elements(sum(cast(holds, DType::I64), {1}, false)); };
    const std::vector<Dim> starts = count(keys < expert);
    const std::vector<Dim> counts = count(equal(keys, expert));
    std::vector<Value> parts;
    for (int e = 0; e < experts_.constant(); ++e)
      parts.push_back(network(slice(sorted, 0, starts[e], max(counts[e], 0)), e));

    const Value places = scatter(fullLike(order, 0), 0, order, iota(graph, {choices}, 0));
    const Value results =
        conform(take(concat(parts, 0), reshape(places, {tokens, k_}), 0), {tokens, k_, x.size(1)}, "its result");
    return cast(reshape(sum(results * unsqueeze(sharesOf(scores, chosen), {2}), {1}, false), input.shape()),
                input.dtype());
  }

 private:
  static constexpr size_t kFirstZeroInput = 11;
  static constexpr size_t kRouterWeightsInput = 14;

  /// [tokens, k]
  Value sharesOf(Value scores, Value chosen) const {
    auto ofChosen = [&](Value all) {
      return gather(all, chosen.shape(), node_.graph().scope().indices(chosen.shape()), {1}, {chosen});
    };
    const bool isGiven = node_.hasInput(kRouterWeightsInput);
    const bool normalizes = node_.flag("normalize_routing_weights");
    // The quantised operator's shares add up to 1, whatever the attribute says.
    if (!isGiven) return normalizes || isQuantized_ ? softmax(ofChosen(scores), 1) : ofChosen(softmax(scores, 1));
    const Value shares =
        ofChosen(cast(conform(node_.input(kRouterWeightsInput), scores.shape(), "its router's weights"), DType::F32));
    return normalizes ? shares / sum(shares, {1}, true) : shares;
  }

  Value network(Value x, int expert) const {
    Value gate = layer(x, 0, expert);
    Value linear = node_.hasInput(weightsInput(2)) ? layer(x, 2, expert) : Value();
    const std::string activation = node_.text("activation_type");
    if (activation != "swiglu") {
      gate = activationNamed(node_, activation).apply(gate, 1, 0);
      return layer(linear ? gate * linear : gate, 1, expert);
    }
    if (!linear) {
      const Dim half = floorDiv(gate.size(1), 2);
      const bool isInterleaved = node_.integer("swiglu_fusion") != 2;
      linear = isInterleaved ? slice(gate, 1, 1, half, 2) : slice(gate, 1, half, half);
      gate = slice(gate, 1, 0, half, isInterleaved ? 2 : 1);
    }
    if (node_.has("swiglu_limit")) {
      const double limit = node_.real("swiglu_limit");
      gate = min(gate, limit);
      linear = min(max(linear, -limit), limit);
    }
    return layer(gate * sigmoid(gate * node_.real("activation_alpha")) * (linear + node_.real("activation_beta")), 1,
                 expert);
  }

  /// A layer's weights are followed by its scales, if it is quantised, and its bias.
  size_t weightsInput(size_t layer) const { return 2 + layer * (isQuantized_ ? 3 : 2); }

  Value shareOf(size_t input, int expert) const {
    const Value all = node_.input(input, 2);
    return pick(conform(all, replaced(all.shape(), 0, experts_), fmt::format("its input {}", input)), 0, expert);
  }

  Value layer(Value x, size_t number, int expert) const {
    const size_t input = weightsInput(number);
    inputOfRank(node_, input, 3);
    const Value weights = swapLastAxes(shareOf(input, expert));
    const Value right = isQuantized_ ? decoded(weights, x.size(1), number, expert)
                                     : conform(cast(weights, DType::F32), {x.size(1), weights.size(1)}, "an expert");
    // ONNX Runtime rounds the activations to bytes where the scales are for blocks.
    const op::MatMul product = {.mayRoundLeft = isQuantized_ && node_.input(input + 1).rank() == 3};
    const Value y = node_.graph().add(product, {x, right}, {DType::F32, {x.size(0), right.size(1)}});
    const size_t bias = weightsInput(number + 1) - 1;
    return node_.hasInput(bias) ? y + cast(conform(shareOf(bias, expert), {y.size(1)}, "a bias"), DType::F32) : y;
  }

  Value decoded(Value bytes, Dim depth, size_t layer, int expert) const {
    const int64_t bits =
        node_.integer(fmt::format("fc{}_expert_weight_bits", layer + 1), node_.integer("expert_weight_bits"));
    const Value codes = unpackCodes(node_, bytes, 0, bits, depth);
    const Dim columns = codes.size(1);
    const Value scales = shareOf(weightsInput(layer) + 1, expert);
    const bool hasBlocks = scales.rank() == 2;
    if (!depth.isConstant()) node_.refuse("a hidden size that is known only at run time");
    const int64_t block = hasBlocks ? node_.integer("block_size") : std::max<int64_t>(depth.constant(), 1);
    if (block < 1) node_.fail({"'block_size' is {}, but its scales are for blocks", block});
    const Dim blocks = ceilDiv(depth, block);
    auto spread = [&](Value ofBlocks) {
      return reindex(conform(ofBlocks, {columns, blocks}, "a table of scales or zero points"), codes.shape(),
                     [&](const Index& at) { return Index{at[1], floorDiv(at[0], block)}; });
    };
    Value zeros = scalar(node_.graph(), codes.dtype(), 1 << (bits - 1));
    if (node_.hasInput(kFirstZeroInput + layer)) {
      // With one for each column, they are packed along the columns.
      const Value packed = shareOf(kFirstZeroInput + layer, expert);
      zeros = spread(packed.rank() == 1 ? unsqueeze(unpackCodes(node_, packed, 0, bits, columns), {1})
                                        : unpackCodes(node_, packed, 1, bits, blocks));
    }
    // A scale for a whole column also serves blocks of any size.
    constexpr int64_t kLongestBlock = 128;
    return dequantize({codes, zeros, spread(cast(hasBlocks ? scales : unsqueeze(scales, {1}), DType::F32)),
                       hasBlocks ? block : std::gcd(block, kLongestBlock)});
  }

  const Node& node_;
  bool isQuantized_;
  Dim experts_;
  int64_t k_;
};

}  // namespace

std::vector<Operator> expertOperators() {
  return {
      {"MoE", [](const Node& node) { return Mixture(node, false).lower(); }, kMicrosoftDomain},
      {"QMoE", [](const Node& node) { return Mixture(node, true).lower(); }, kMicrosoftDomain},
  };
}

}  // namespace vmx::compiler
