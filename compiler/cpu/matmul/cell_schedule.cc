// A work item of a cell takes the panels of some units from every gate, and then finishes those units. So a turn of the
// loop needs one launch, and one barrier between the threads.
//
// Every other turn goes through the panels backwards. If they do not all fit the cache, it then starts with those that
// are still there, where a fixed order would find none of them.

#include "compiler/cpu/matmul/cell_schedule.h"

#include "compiler/cpu/tuning.h"

namespace vmx::compiler {
namespace {

void storeUnits(Evaluator& e, const MatMulSpec& matmul, const Share& rows, Val begin, Val end) {
  const Evaluator::Span units = {matmul.columnPosition(), matmul.cell.units, begin, end, e.lanesFor(matmul.cell.units)};
  e.code().loop(rows.count, [&](Val row) {
    e.at(matmul.rowPosition(), rows.first + row, [&] {
      // One store after another over all the units, so that the long chains of their activations overlap.
      for (const Store& store : matmul.cell.stores) e.forLanes(units, {store.value}, [&](Val) { e.store(store); });
    });
  });
}

}  // namespace

CellPlan::CellPlan(const MatMulSpec& matmul, int64_t panelWidth) : blockUnits(matmul.cell.units.constant()) {
  const int64_t panels = ceilDiv(matmul.columns, panelWidth).constant();
  const bool isAligned = blockUnits % panelWidth == 0 || matmul.cell.units == matmul.columns;
  storesLater = !isAligned && isAtMost(matmul.depth * matmul.columns, tuning::kMostWeightsInWholeCell) != 1;
  if (isAligned) {
    blocks = ceilDiv(matmul.cell.units, panelWidth).constant();
    blockUnits = panelWidth;
  }
  if (storesLater) blocks = panels;
  blockPanels = panels / blocks;
}

void emitCell(Evaluator& e, const MatMulSpec& matmul, const CellPlan& plan, Dim rowBlocks,
              const std::function<void(const Share& rows, Val panel)>& multiply) {
  Code& code = e.code();
  const EvenShares rowsOf(e(matmul.rows), e(rowBlocks));
  const Val isBackward = equal(e(matmul.cell.turn) & 1, 1);
  code.loop(e.firstItem(), e.endOfItems(), 1, [&](Val number) {
    const Val item = select(isBackward, e.firstItem() + e.endOfItems() - 1 - number, number);
    const Val rowBlock = divideUnsigned(item, plan.blocks);
    const Val block = item - rowBlock * plan.blocks;
    const Share rows = rowsOf[rowBlock];
    code.loop(code.integer(plan.blockPanels), [&](Val step) {
      e.inBlock([&] { multiply(rows, select(isBackward, plan.blockPanels - 1 - step, step) * plan.blocks + block); });
    });
    const Val first = block * plan.blockUnits;
    if (!plan.storesLater) storeUnits(e, matmul, rows, first, min(first + plan.blockUnits, e(matmul.cell.units)));
  });
}

Stage cellStoresStage(const MatMulSpec& matmul) {
  Stage stage = {.name = "cell_stores", .plan = {.items = matmul.rows}};
  for (const Store& store : matmul.cell.stores) {
    stage.plan.flops = stage.plan.flops + costOf(store.value, {matmul.rows, matmul.cell.units}).flops;
  }
  stage.code = CpuCode{[matmul](Evaluator& e) {
    storeUnits(e, matmul, {e.firstItem(), e.endOfItems() - e.firstItem()}, 0, e(matmul.cell.units));
  }};
  return stage;
}

}  // namespace vmx::compiler
