// A work item is a block of rows times one panel of columns. The panel is taken in pieces that stay in the second-level
// cache while the block's tiles pass over them, and meanwhile the tiles fetch the next piece, so that with few rows the
// weights stream in without a pause. The tail of fused work is applied to each tile as soon as it is complete.

#include "compiler/cpu/schedules.h"
#include "compiler/cpu/tile.h"

namespace vmx::compiler {
namespace {

constexpr int64_t kBlockRows = 32 * kTileRows;
constexpr int64_t kPieceDepth = 384;
constexpr int64_t kPanelRowBytes = kPanelWidth * sizeof(float);

Shape itemsOf(const MatMulSpec& product) {
  return join(product.batch, Shape{ceilDiv(product.rows, kBlockRows), ceilDiv(product.columns, kPanelWidth)});
}

class MatMulSchedule {
 public:
  MatMulSchedule(Evaluator& e, const MatMulSpec& product) : e_(e), code_(e.code()), product_(product) {}

  void emitItem(Val block, Val panel) {
    const Dim blockRows = roundUp(ceilDiv(product_.rows, max(ceilDiv(product_.rows, kBlockRows), 1)), kTileRows);
    firstRow_ = block * e_(blockRows);
    rows_ = min(e_(product_.rows) - firstRow_, e_(blockRows));
    columns_ = {.position = product_.columnPosition(), .extent = product_.columns, .begin = panel * kPanelWidth};
    columns_.end = min(columns_.begin + kPanelWidth, e_(product_.columns));

    const Dim pieces = max(ceilDiv(product_.depth, kPieceDepth), 1);
    const Val pieceDepth = e_(roundUp(ceilDiv(product_.depth, pieces), kWidestVector));
    code_.loop(e_(pieces), [&](Val piece) {
      Evaluator::Span depth = {
          .position = product_.depthPosition(), .extent = product_.depth, .begin = piece * pieceDepth};
      depth.end = min(depth.begin + pieceDepth, e_(product_.depth));
      e_.inBlock([&] { emitPiece(panel, depth, equal(piece + 1, e_(pieces))); });
    });
  }

 private:
  void emitPiece(Val panel, const Evaluator::Span& depth, Val isLast) {
    Tile tile = {.leftStride = e_(product_.leftStride),
                 .depth = depth.end - depth.begin,
                 .resultStride = kPanelWidth,
                 .columns = columns_.end - columns_.begin,
                 .accumulate = depth.begin};
    if (product_.right != nullptr) {
      tile.panel = advance(e_.scratch(), kBlockRows * kPanelWidth, Kind::F32);
      packPanel(e_, product_.right, depth, columns_, tile.panel);
    } else {
      const Val panelRow = panel * e_(product_.depth) + depth.begin;
      tile.panel = advance(e_.buffer(product_.packedBuffer), panelRow * kPanelWidth, Kind::F32);
      // A single tile streams through the weights itself, and the hardware follows it.
      const Val tiles = tileCount(rows_);
      tile.fetchStep = select(tiles > 1, (divideUnsigned(tiles + (kPanelRowBytes - 1), tiles) + 3) & -4, 0);
    }
    const Val left = advance(e_.buffer(product_.leftBuffer), e_(product_.leftOffset) + depth.begin, Kind::F32);
    forTiles(code_, rows_, [&](Val number, Val row, Val rows) {
      tile.left = advance(left, (firstRow_ + row) * tile.leftStride, Kind::F32);
      // Sums that are complete after one piece need no place of their own.
      tile.result = advance(e_.scratch(), select(isLast & equal(depth.begin, 0), 0, row * kPanelWidth), Kind::F32);
      tile.rows = rows;
      tile.fetch = advance(tile.panel, tile.depth * (number * tile.fetchStep + kPanelRowBytes), Kind::I8);
      multiplyTile(e_, tile);
      code_.when(isLast, [&] { emitTail(tile, firstRow_ + row); });
    });
  }

  void emitTail(const Tile& tile, Val firstRow) {
    code_.loop(tile.rows, [&](Val row) {
      e_.at(product_.rowPosition(), firstRow + row, [&] {
        e_.forLanes(columns_, {product_.store.value}, [&](Val column) {
          const Val sums = advance(tile.result, row * kPanelWidth + (column - columns_.begin), Kind::F32);
          e_.withResult(load(sums, Kind::F32, e_.target().lanes), [&] { e_.store(product_.store); });
        });
      });
    });
  }

  Evaluator& e_;
  Code& code_;
  const MatMulSpec& product_;
  Val firstRow_;
  Val rows_;
  Evaluator::Span columns_;
};

}  // namespace

LaunchPlan planLaunch(const MatMulSpec& product) {
  const Dim batch = elementCount(product.batch);
  const Dim elements = product.rows * product.columns + (product.rows + product.columns) * product.depth;
  return {.items = elementCount(itemsOf(product)),
          .scratchBytes = (kBlockRows + (product.right != nullptr ? kPieceDepth : 0)) * kPanelRowBytes,
          .flops = batch * product.rows * product.columns * product.depth * 2,
          .bytes = batch * elements * sizeof(float)};
}

void emitSchedule(Evaluator& e, const MatMulSpec& product) {
  e.forItems(itemsOf(product), [&](std::span<const Val> item) {
    const size_t batch = product.batch.size();
    e.at(0, item.first(batch), [&] { MatMulSchedule(e, product).emitItem(item[batch], item[batch + 1]); });
  });
}

}  // namespace vmx::compiler
