#pragma once

#include <functional>

#include "compiler/cpu/evaluator.h"
#include "compiler/cpu/shares.h"

namespace vmx::compiler {

/// How a recurrent cell is cut into work items: blocks of rows by blocks of units.
struct CellPlan {
  CellPlan(const MatMulSpec& matmul, int64_t panelWidth);

  /// Whether the stores are left to a stage of their own, and a block is just a panel.
  bool storesLater = false;
  int64_t blocks = 1;
  int64_t blockUnits = 0;
  int64_t blockPanels = 0;
};

/// `multiply` computes and stores some rows of one panel.
void emitCell(Evaluator& e, const MatMulSpec& matmul, const CellPlan& plan, Dim rowBlocks,
              const std::function<void(const Share& rows, Val panel)>& multiply);
/// The stage for CellPlan::storesLater.
Stage cellStoresStage(const MatMulSpec& matmul);

}  // namespace vmx::compiler
