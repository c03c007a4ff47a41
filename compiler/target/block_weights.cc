// Each block of weights gets a scale of bfloat16, and codes that lie around the middle of their range. That range has
// one more code below the middle than above it, so the scale takes the sign that gives this one to the largest weight.

#include "compiler/target/block_weights.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>

#include "compiler/ir/arithmetic.h"
#include "compiler/ir/constants.h"
#include "compiler/ir/quantized.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ir/views.h"
#include "compiler/passes/projection.h"
#include "compiler/target/packing.h"

namespace vmx::compiler {
namespace {

constexpr int64_t kBlock = 32;
/// A vocabulary has at least this many times as many entries as each has features.
constexpr int64_t kVocabularyRatio = 16;

/// Rounding errors average out less in a narrow matrix, and more bits cost little there. A matrix that contracts reads
/// activations with large outliers, and one onto a vocabulary has nothing after it to absorb its errors.
int bitsFor(int64_t depth, int64_t columns, WeightFormat format) {
  constexpr int64_t kNarrow = 1024;
  if (format == WeightFormat::Int8) return 8;
  if (columns >= kVocabularyRatio * depth) return 6;
  return 4 + (std::min(depth, columns) < kNarrow ? 1 : 0) + (depth > columns ? 1 : 0);
}

/// Around 0, as float32.
Value levelsOf(Value x, Value scales, int middle) {
  const Value inverses = where(abs(scales) < std::numeric_limits<float>::min(), 0, 1 / scales);
  return min(max(map(ScalarOp::Round, {x * inverses}), -middle), middle - 1);
}

/// For blocks [blocks, 1, kBlock, n]. It tries scales that put the largest weight a little inside or outside the range,
/// and takes the one with the least squared error.
Value bestScales(Value x, int bits) {
  constexpr int64_t kTries = 12;
  const int middle = 1 << (bits - 1);
  const Value low = reduce(ScalarOp::Min, x, {2}, true);
  const Value high = reduce(ScalarOp::Max, x, {2}, true);
  const Value peak = where(-low > high, low, high);
  const Value tries = cast(iota(x.graph(), {1, bits == 8 ? 1 : kTries, 1, 1}, 1), DType::F32);
  const Value reach = bits == 8 ? tries + (middle - 0.5) : (0.75 - tries / 4) * std::sqrt(middle / 16.0) + middle;
  const Value scales = map(ScalarOp::Copy, {cast(cast(-peak / reach, DType::BF16), DType::F32)});
  const Value errors = sum(map(ScalarOp::SquaredDifference, levelsOf(x, scales, middle) * scales, x), {2}, true);
  const Value isWorse = errors > reduce(ScalarOp::Min, errors, {1}, true);
  const Value size = reduce(ScalarOp::Max, where(isWorse, 0, abs(scales)), {1}, true);
  return where(peak > 0, -size, size);
}

}  // namespace

BlockWeights inBlocks(Value weights, WeightFormat format) {
  const Dim columns = weights.size(1);
  const int bits = bitsFor(weights.size(0).constant(), columns.constant(), format);
  const int middle = 1 << (bits - 1);
  const Dim blocks = ceilDiv(weights.size(0), kBlock);
  const Value x =
      reshape(map(ScalarOp::Copy, {paddedTo(weights, {blocks * kBlock, columns})}), {blocks, 1, kBlock, columns});
  const Value scales = bestScales(x, bits);
  const Value codes = cast(levelsOf(x, scales, middle) + middle, DType::U8);
  return {bits, kBlock, reshape(codes, {blocks * kBlock, columns}),
          cast(reshape(scales, {blocks, columns}), DType::BF16)};
}

// The file stores equal weights once, so a table that is tied to the matmul needs only to be rounded in the same way.
void roundTiedTables(Graph& graph, WeightFormat format, int64_t panelWidth) {
  std::set<std::pair<int64_t, int64_t>> shapes;
  forEachOp(graph.body(), [&](const Op& op) {
    if (isProjection(op) && !isEncoded(op.operands[1])) {
      shapes.emplace(op.operands[1].size(1).constant(), op.operands[1].size(0).constant());
    }
  });
  Rewriter::run(graph, [&](const Op& old, Value rebuilt, const Rewriter& rewriter) {
    const auto* lookup = old.as<op::Gather>();
    if (lookup == nullptr || old.isStatic || lookup->axes != std::vector{0} || rebuilt.rank() == 0) return Value();
    const Value table = rewriter(old.operands[0]);
    if (!table.op().isStatic || table.rank() != 2 || table.dtype() != DType::F32 || isEncoded(table) ||
        lookup->index[1] != axesOf(rebuilt).back() ||
        table.size(0).constant() < kVocabularyRatio * table.size(1).constant() ||
        !shapes.contains({table.size(0).constant(), table.size(1).constant()})) {
      return Value();
    }
    const BlockWeights weights = inBlocks(swapLastAxes(table), format);
    const Value rows = rewriter(old.operands[1]);
    const Value codes = columnsOfWordPanels(wordPanelsOf(weights.codes, weights.bits, panelWidth), weights.bits, rows);
    const auto width = static_cast<double>(panelWidth);
    const Value scales = gather(panelsOf(weights.scales, panelWidth), rebuilt.shape(),
                                {0, floorDiv(lookup->index[1], kBlock), 0}, {0, 2}, {rows / width, rows & (width - 1)});
    return (cast(cast(codes, DType::I32), DType::F32) - (1 << (weights.bits - 1))) * cast(scales, DType::F32);
  });
}

}  // namespace vmx::compiler
