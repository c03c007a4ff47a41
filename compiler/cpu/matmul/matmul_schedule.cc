// A work item is a block of rows times one panel of columns; the rows are cut as finely as the threads need. While the
// tiles pass over one depth block of the panel they fetch the next, so that with few rows the weights stream in without
// a pause. A right operand that is not constant is packed into a panel block by block.

#include "compiler/cpu/matmul/blocked_driver.h"
#include "compiler/cpu/matmul/cell_schedule.h"
#include "compiler/cpu/matmul/depth_blocks.h"
#include "compiler/cpu/matmul/dot_schedule.h"
#include "compiler/cpu/matmul/panels.h"
#include "compiler/cpu/matmul/quantized_panel.h"
#include "compiler/cpu/matmul/register_block.h"
#include "compiler/cpu/matmul/tile.h"
#include "compiler/cpu/schedules.h"

namespace vmx::compiler {
namespace {

struct MatMulPlan {
  MatMulPlan(const MatMulSpec& matmul, const StageContext& context)
      : types(operandTypesOf(matmul)),
        microkernel(&context.isa.baselineFor(types)),
        widensWeights(bytesOf(microkernel->rightKind()) < bytesOf(microkernel->leftKind())),
        mayZip(matrixMicrokernelOf(context.isa, types) != nullptr),
        readsWeightsInPlace(matmul.right == nullptr && matmul.panels.block == 0),
        streamsWeights(readsWeightsInPlace && matmul.cell.turn == 0 &&
                       context.weightBytes > tuning::kMostCachedWeightBytes),
        fewRows(tuning::kStreamedTiles * microkernel->tile.rows / (widensWeights ? 2 : 1)),
        panels(ceilDiv(matmul.columns, microkernel->tile.columns)),
        depthBlocks(max(ceilDiv(matmul.depth, tuning::kDepthBlock), 1)),
        blockDepth(roundUp(ceilDiv(matmul.depth, depthBlocks), kWidestVector)) {
    const TileShape tile = microkernel->tile;
    if (matmul.cell.turn != 0) cell.emplace(matmul, tile.columns);
    itemsInRowBlock = elementCount(matmul.batch) * (cell ? cell->blocks : panels);
    const Dim finest = floorDiv(matmul.rows, tuning::kFewestTilesInItem * tile.rows);
    rowBlocks = blocksFor({.fewestBlocks = ceilDiv(matmul.rows, tuning::kTilesInItem * tile.rows),
                           .mostBlocks = select(isLess(fewRows, matmul.rows), finest, 0),
                           .itemsInBlock = itemsInRowBlock},
                          context.threads());

    const int64_t rowBytes = tile.columns * bytesOf(microkernel->sumKind());
    const int64_t halvesBytes = types.left == DType::U8 ? 2 * tile.rows * tuning::kDepthBlock * sizeof(int32_t) : 0;
    sumsBytes = tuning::kTilesInItem * tile.rows * rowBytes;
    halvesStart = sumsBytes + (readsWeightsInPlace && !widensWeights && !mayZip ? 0 : tuning::kDepthBlock * rowBytes);
    totalsStart = halvesStart + halvesBytes;
  }

  Dim scratchBytes() const { return totalsStart + DepthBlocks::needTotals(depthBlocks) * sumsBytes; }

  OperandTypes types;
  const Microkernel* microkernel;
  bool widensWeights;
  bool mayZip;
  bool readsWeightsInPlace;
  bool streamsWeights;
  /// A matmul of so few rows is bound by reading its weights. With more, 16-bit weights are widened once into the
  /// scratch, and not by each tile in registers.
  int64_t fewRows;
  Dim panels;
  Dim depthBlocks;
  Dim blockDepth;
  Dim rowBlocks;
  Dim itemsInRowBlock;
  std::optional<CellPlan> cell;
  // The scratch holds the sums, then a depth block of the panel, the halves of bytes and the totals.
  int64_t sumsBytes = 0;
  int64_t halvesStart = 0;
  int64_t totalsStart = 0;
};

class MatMulSchedule {
 public:
  MatMulSchedule(Evaluator& e, const MatMulSpec& matmul, const MatMulPlan& plan)
      : e_(e), code_(e.code()), matmul_(matmul), plan_(plan), microkernel_(*plan.microkernel) {}

  void emit() {
    if (plan_.cell) {
      return emitCell(e_, matmul_, *plan_.cell, plan_.rowBlocks,
                      [&](const Share& rows, Val panel) { emitItem(rows, panel); });
    }
    if (plan_.streamsWeights) {
      stream_ = streamPanels(e_, matmul_, matmul_.depth * microkernel_.panelRowBytes(), plan_.fewRows);
    }
    const EvenShares rowsOf(e_(matmul_.rows), e_(plan_.rowBlocks));
    e_.forItems(join(matmul_.batch, Shape{plan_.rowBlocks, plan_.panels}), [&](std::span<const Val> item) {
      const size_t batch = matmul_.batch.size();
      e_.at(0, item.first(batch), [&] { emitItem(rowsOf[item[batch]], item[batch + 1]); });
    });
  }

 private:
  void emitItem(const Share& rows, Val panel) {
    const int64_t width = microkernel_.tile.columns;
    columns_ = {.position = matmul_.columnPosition(), .extent = matmul_.columns, .begin = panel * width};
    columns_.end = min(columns_.begin + width, e_(matmul_.columns));
    auto rowsOfTile = [&](const TileStep& step) { return Share{rows.first + step.rows.first, step.rows.count}; };
    emitBlocked(e_, {.sumKind = microkernel_.sumKind(),
                     .tileRows = microkernel_.tile.rows,
                     .rows = rows.count,
                     .blocks = e_(plan_.depthBlocks),
                     .mostBlocks = plan_.depthBlocks,
                     .sums = e_.scratch(),
                     .sumStride = width,
                     .totalsOffset = plan_.totalsStart / bytesOf(microkernel_.sumKind()),
                     .startBlock = [&](Val block, Val tiles) { startBlock(panel, block, tiles); },
                     .multiply = [&](const TileStep& step) { multiply(step, rowsOfTile(step)); },
                     .epilogue =
                         [&](const TileStep& step) {
                           storeSums(e_, matmul_, microkernel_, step.sums, rowsOfTile(step), panel);
                         }});
  }

  Val panelInScratch() const { return advance(e_.scratch(), plan_.sumsBytes, Kind::I8); }
  Val hasManyRows() const { return e_(matmul_.rows) > plan_.fewRows; }
  /// Register blocks do not read a panel in order, so where a tile has several, only a single row makes a stream.
  Val readsOutOfOrder() const { return e_(matmul_.rows) > 1; }
  bool splitsTile() const { return microkernel_.splitsTileOn(e_.processor()); }

  void startBlock(Val panel, Val block, Val tiles) {
    findWeights(panel, block, tiles);
    if (!plan_.mayZip) return;
    zips_ = paysToZip(e_, plan_.types, tiles);
    code_.when(zips_,
               [&] { zipPanel(weights_, panelInScratch(), depth_.end - depth_.begin, microkernel_.tile.columns); });
  }

  void findWeights(Val panel, Val block, Val tiles) {
    depth_ = {.position = matmul_.depthPosition(), .extent = matmul_.depth, .begin = block * e_(plan_.blockDepth)};
    depth_.end = min(depth_.begin + e_(plan_.blockDepth), e_(matmul_.depth));
    weights_ = nextWeights_ = panelInScratch();
    fetchStep_ = code_.integer(0);
    if (matmul_.right != nullptr && plan_.types.right == DType::BF16) {
      const Evaluator::Span rows = {depth_.position, matmul_.depth * 2, depth_.begin * 2, depth_.end * 2};
      return packPairs(e_, matmul_.right, rows, columns_, weights_, microkernel_.tile.columns);
    }
    if (matmul_.right != nullptr)
      return packPanel(e_, matmul_.right, depth_, columns_, weights_, microkernel_.tile.columns);
    if (!plan_.readsWeightsInPlace) {
      return QuantizedPanel::of(e_, matmul_, microkernel_.tile.columns, panel).dequantize(e_, depth_, weights_);
    }

    const int64_t rowBytes = microkernel_.panelRowBytes();
    weights_ =
        advance(e_.buffer(matmul_.packedBuffer), (panel * e_(matmul_.depth) + depth_.begin) * rowBytes, Kind::I8);
    // The first of several passes reads the whole block, and would overtake a fetch that is only just ahead.
    const Val readsAgain = splitsTile() ? readsOutOfOrder() : tiles > 1;
    nextWeights_ = advance(weights_, select(readsAgain, (depth_.end - depth_.begin) * rowBytes, 0), Kind::I8);
    constexpr int64_t kWordBytes = 4;
    fetchStep_ = ceilDiv(code_.integer(rowBytes), tiles * kWordBytes) * kWordBytes;
    if (plan_.widensWeights) code_.when(hasManyRows(), [&] { widenWeights(); });
  }

  void widenWeights() {
    withMicrokernel(e_, plan_.types, false, [&](const Microkernel& narrow) {
      const int lanes = narrow.lanesOn(e_.processor());
      code_.loop(0, (depth_.end - depth_.begin) * narrow.tile.columns, lanes, [&](Val at) {
        const Val bits = load(advance(weights_, at, narrow.rightKind()), narrow.rightKind(), lanes);
        store(advance(panelInScratch(), at, narrow.leftKind()), narrow.widen(bits));
      });
    });
  }

  void multiply(const TileStep& step, const Share& rows) {
    const Val leftOffset = e_(matmul_.leftOffset) + rows.first * e_(matmul_.leftStride) + depth_.begin;
    const Val depth = depth_.end - depth_.begin;
    const Dim hasVector = either(matmul_.right != nullptr ? isEqual(matmul_.rows, 1) : 0, isEqual(matmul_.columns, 1));
    const Tile tile = {
        .left = advance(e_.buffer(matmul_.leftBuffer), leftOffset, microkernel_.leftKind()),
        .leftStride = e_(matmul_.leftStride),
        .panel = weights_,
        .depth = depth,
        .sums = step.sums,
        .sumStride = microkernel_.tile.columns,
        .rows = rows.count,
        .columns = columns_.end - columns_.begin,
        .accumulates = step.accumulates,
        .chainLength = e_(select(hasVector, tuning::kVectorChainLength, tuning::kChainLength)),
        .fetch = advance(nextWeights_, depth * step.number * fetchStep_, Kind::I8),
        .fetchStep = fetchStep_,
        .halves = plan_.types.left == DType::U8 ? advance(e_.scratch(), plan_.halvesStart, Kind::I8) : Val()};
    auto inPlace = [&] { multiplyTile(e_, tile, plan_.types); };
    auto widened = [&] {
      Tile wide = tile;
      wide.panel = panelInScratch();
      multiplyTile(e_, wide, operandTypesFor(plan_.types.left));
    };
    auto streamed = [&] {
      Tile streaming = tile;
      streaming.stream = stream_;
      multiplyTile(e_, streaming, plan_.types);
    };
    auto withFewRows = [&] {
      if (!plan_.streamsWeights) return inPlace();
      splitsTile() ? code_.when(readsOutOfOrder(), inPlace, streamed) : streamed();
    };
    auto unzipped = [&] {
      if (!plan_.widensWeights && !plan_.streamsWeights) return inPlace();
      code_.when(hasManyRows(), [&] { plan_.widensWeights ? widened() : inPlace(); }, withFewRows);
    };
    auto zipped = [&] {
      Tile paired = tile;
      paired.panel = panelInScratch();
      paired.isZipped = true;
      multiplyTile(e_, paired, plan_.types);
    };
    plan_.mayZip ? code_.when(zips_, zipped, unzipped) : unzipped();
  }

  Evaluator& e_;
  Code& code_;
  const MatMulSpec& matmul_;
  const MatMulPlan& plan_;
  const Microkernel& microkernel_;
  Stream stream_;
  // Of the current work item and depth block.
  Evaluator::Span columns_;
  Evaluator::Span depth_;
  Val weights_;
  Val nextWeights_;
  Val fetchStep_;
  Val zips_;
};

Stage tiledStage(const MatMulSpec& matmul, const StageContext& context) {
  const MatMulPlan plan(matmul, context);
  std::string name = matmul.panels.block != 0 ? "blocks" : context.nameFor(plan.types);
  if (!matmul.cell.stores.empty()) name += name.empty() ? "cell" : "_cell";
  return {
      .name = name,
      .plan = {plan.rowBlocks * plan.itemsInRowBlock, plan.scratchBytes()},
      .code = CpuCode{[matmul, plan](Evaluator& e) { MatMulSchedule(e, matmul, plan).emit(); }},
      .sizes = {plan.rowBlocks, context.sizeForMicrokernel(plan.types), plan.streamsWeights ? context.streams() : 0}};
}

}  // namespace

std::vector<Stage> planCpuStages(const MatMulSpec& matmul, const StageContext& context) {
  const Panels& panels = matmul.panels;
  Stage stage = panels.roundsLeft ? roundedLeftStage(matmul, context) : tiledStage(matmul, context);
  const Microkernel& microkernel = context.isa.baselineFor(operandTypesOf(matmul));
  const Dim batch = elementCount(matmul.batch);
  const int weightBits = panels.block != 0 ? panels.bits + 1 : 8 * bytesOf(microkernel.rightKind());
  stage.plan.flops = batch * matmul.rows * matmul.columns * matmul.depth * (2 * microkernel.depthGroup);
  stage.plan.bytes = batch * (matmul.rows * (matmul.columns + matmul.depth) * bytesOf(microkernel.sumKind()) +
                              floorDiv(matmul.columns * matmul.depth * weightBits, 8));
  DotStages dots = dotStagesOf(matmul, context);
  stage.plan.items = select(dots.isChosen, 0, stage.plan.items);
  dots.stages.push_back(std::move(stage));
  if (!matmul.cell.stores.empty() && CellPlan(matmul, microkernel.tile.columns).storesLater) {
    dots.stages.push_back(cellStoresStage(matmul));
  }
  return dots.stages;
}

}  // namespace vmx::compiler
