// A work item is a block of rows times one panel of columns. The panel is taken in pieces that stay in the second-level
// cache while the block's tiles pass over them, and meanwhile the tiles fetch the next piece, so that with few rows the
// weights stream in without a pause. The tail of fused work is applied to each tile as soon as it is complete.

#include "compiler/cpu/block_panels.h"
#include "compiler/cpu/depth_blocks.h"
#include "compiler/cpu/schedules.h"
#include "compiler/cpu/tile.h"

namespace vmx::compiler {
namespace {

constexpr int64_t kBlockRows = 32 * kTileRows;
constexpr int64_t kPieceDepth = 384;
constexpr int64_t kPanelRowBytes = kPanelWidth * sizeof(float);
constexpr int64_t kHalvesBytes = 2 * kTileRows * kPieceDepth * sizeof(int32_t);

bool isNarrow(const MatMulSpec& product) { return factorsOf(product.panels.dtype) != Factors::F32; }

int64_t rowBytesOf(const MatMulSpec& product) { return isNarrow(product) ? kPanelRowBytes / 2 : kPanelRowBytes; }

/// A product of so few rows is bound by reading its weights. With more, 16-bit weights are widened once into the
/// scratch, and not by each tile in registers.
int64_t fewRowsOf(const MatMulSpec& product) { return (isNarrow(product) ? 2 : 4) * kTileRows; }

/// A product of two activations, such as a Gram matrix, often has terms of one sign, whose errors grow faster.
Dim piecesOf(const MatMulSpec& product) {
  return max(ceilDiv(product.depth, product.right != nullptr ? kPieceDepth / 2 : kPieceDepth), 1);
}

/// The scratch holds the sums of a block of rows, then a piece of the panel or the halves of bytes, then the totals.
int64_t bytesBeforeTotals(const MatMulSpec& product) {
  const bool fillsPanel = product.right != nullptr || product.panels.block != 0 || isNarrow(product);
  return (kBlockRows + (fillsPanel ? kPieceDepth : 0)) * kPanelRowBytes + (product.panels.isExact() ? kHalvesBytes : 0);
}

Shape itemsOf(const MatMulSpec& product) {
  return join(product.batch, Shape{ceilDiv(product.rows, kBlockRows), ceilDiv(product.columns, kPanelWidth)});
}

class MatMulSchedule {
 public:
  MatMulSchedule(Evaluator& e, const MatMulSpec& product, Val streamEnd)
      : e_(e),
        code_(e.code()),
        product_(product),
        streamEnd_(streamEnd),
        blocks_(e, piecesOf(product), bytesBeforeTotals(product) / sizeof(float), product.panels.isExact()) {}

  void emitItem(Val block, Val panel) {
    const Dim blockRows = roundUp(ceilDiv(product_.rows, max(ceilDiv(product_.rows, kBlockRows), 1)), kTileRows);
    firstRow_ = block * e_(blockRows);
    rows_ = min(e_(product_.rows) - firstRow_, e_(blockRows));
    columns_ = {.position = product_.columnPosition(), .extent = product_.columns, .begin = panel * kPanelWidth};
    columns_.end = min(columns_.begin + kPanelWidth, e_(product_.columns));

    const Dim pieces = piecesOf(product_);
    const Val pieceDepth = e_(roundUp(ceilDiv(product_.depth, pieces), kWidestVector));
    code_.loop(e_(pieces), [&](Val piece) {
      Evaluator::Span depth = {
          .position = product_.depthPosition(), .extent = product_.depth, .begin = piece * pieceDepth};
      depth.end = min(depth.begin + pieceDepth, e_(product_.depth));
      e_.inBlock([&] { emitPiece(panel, piece, depth, equal(piece + 1, e_(pieces))); });
    });
  }

 private:
  void emitPiece(Val panel, Val piece, const Evaluator::Span& depth, Val isLast) {
    Tile tile = {.leftStride = e_(product_.leftStride),
                 .panel = advance(e_.scratch(), kBlockRows * kPanelWidth, Kind::F32),
                 .depth = depth.end - depth.begin,
                 .resultStride = kPanelWidth,
                 .columns = columns_.end - columns_.begin,
                 .accumulate = blocks_.accumulates(piece)};
    const Val tiles = tileCount(rows_);
    Val weights = tile.panel;
    Val nextWeights = tile.panel;
    if (product_.right != nullptr) {
      packPanel(e_, product_.right, depth, columns_, tile.panel);
    } else if (product_.panels.block != 0) {
      dequantize(e_, BlockPanel::of(e_, product_, panel), depth, tile.panel);
    } else {
      const int64_t rowBytes = rowBytesOf(product_);
      weights =
          advance(e_.buffer(product_.packedBuffer), (panel * e_(product_.depth) + depth.begin) * rowBytes, Kind::I8);
      // The first of several tiles or strips reads the whole piece, and would overtake a fetch that is only just ahead.
      const Val readsAgain = e_.target().hasNarrowTiles() ? needsStrips() : tiles > 1;
      nextWeights = advance(weights, select(readsAgain, tile.depth * rowBytes, 0), Kind::I8);
      tile.fetchStep = (divideUnsigned(tiles + (rowBytes - 1), tiles) + 3) & -4;
    }
    if (isNarrow(product_)) code_.when(hasManyTiles(), [&] { widen(weights, tile); });

    const Val left = advance(e_.buffer(product_.leftBuffer), e_(product_.leftOffset) + depth.begin, Kind::F32);
    forTiles(code_, rows_, [&](Val number, Val row, Val rows) {
      tile.left = advance(left, (firstRow_ + row) * tile.leftStride, Kind::F32);
      // Sums that are complete after one piece need no place of their own.
      tile.result = advance(e_.scratch(), select(isLast & equal(depth.begin, 0), 0, row * kPanelWidth), Kind::F32);
      tile.rows = rows;
      tile.fetch = advance(nextWeights, tile.depth * number * tile.fetchStep, Kind::I8);
      multiply(tile, weights);
      blocks_.collect(piece, isLast, tile.result, rows * kPanelWidth);
      code_.when(isLast, [&] { storeTile(e_, product_, tile.result, firstRow_ + row, rows, panel); });
    });
  }

  void widen(Val weights, const Tile& tile) {
    const int lanes = e_.target().lanes;
    code_.loop(0, tile.depth * kPanelWidth, lanes, [&](Val at) {
      store(advance(tile.panel, at, Kind::F32), loadFactors(factorsOf(product_.panels.dtype), weights, at, lanes));
    });
  }

  Val hasManyTiles() const { return rows_ > fewRowsOf(product_); }
  /// Of narrow tiles. Strips do not read the weights in order, so only a single row makes them a stream.
  Val needsStrips() const { return rows_ > 1; }

  void multiply(const Tile& inScratch, Val weights) {
    auto inPlace = [&](Val streamEnd) {
      Tile tile = inScratch;
      tile.panel = weights;
      tile.streamEnd = streamEnd;
      tile.halves = inScratch.panel;
      auto by = [&](Factors factors) { multiplyTile(e_, tile, factors); };
      product_.panels.isExact() ? withByteFactors(e_, Factors::Bytes, by) : by(factorsOf(product_.panels.dtype));
    };
    auto withFewRows = [&] {
      if (!streamEnd_.exists() || !e_.target().hasNarrowTiles()) return inPlace(streamEnd_);
      code_.when(needsStrips(), [&] { inPlace({}); }, [&] { inPlace(streamEnd_); });
    };
    if (!isNarrow(product_) && !streamEnd_.exists()) return inPlace({});
    code_.when(hasManyTiles(), [&] { isNarrow(product_) ? multiplyTile(e_, inScratch) : inPlace({}); }, withFewRows);
  }

  Evaluator& e_;
  Code& code_;
  const MatMulSpec& product_;
  Val streamEnd_;  // none if the weights stay in the cache
  DepthBlocks blocks_;
  Val firstRow_;
  Val rows_;
  Evaluator::Span columns_;
};

Stage tiledStage(const MatMulSpec& product, bool streamsWeights) {
  auto emit = [product, streamsWeights](Evaluator& e) {
    Val streamEnd;
    if (streamsWeights && product.right == nullptr && product.panels.block == 0) {
      streamEnd = streamPanels(e, product, product.depth * rowBytesOf(product), fewRowsOf(product));
    }
    e.forItems(itemsOf(product), [&](std::span<const Val> item) {
      const size_t batch = product.batch.size();
      e.at(0, item.first(batch), [&] { MatMulSchedule(e, product, streamEnd).emitItem(item[batch], item[batch + 1]); });
    });
  };
  const Dim totalsBytes = DepthBlocks::needTotals(piecesOf(product)) * (kBlockRows * kPanelRowBytes);
  return {"", {elementCount(itemsOf(product)), bytesBeforeTotals(product) + totalsBytes}, CpuCode{emit}};
}

}  // namespace

std::vector<Stage> planCpuStages(const MatMulSpec& product, const StageContext& context) {
  const Panels& panels = product.panels;
  Stage stage = panels.roundsLeft ? roundingStage(product, context) : tiledStage(product, context.streamsWeights);
  if (panels.isExact()) stage.sizes = {context.scope.machineSize(MachineSize::DotWidth)};
  const Dim batch = elementCount(product.batch);
  const int weightBits = panels.block != 0 ? panels.bits + 1 : isNarrow(product) ? 16 : 32;
  stage.plan.flops = batch * product.rows * product.columns * product.depth * (panels.isExact() ? 8 : 2);
  stage.plan.bytes = batch * (product.rows * (product.columns + product.depth) * sizeof(float) +
                              floorDiv(product.columns * product.depth * weightBits, 8));
  return {stage};
}

}  // namespace vmx::compiler
