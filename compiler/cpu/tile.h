#pragma once

#include <functional>

#include "compiler/cpu/factors.h"
#include "compiler/ir/ops.h"

// The parts that every matrix product on the CPU is made of. A panel is a float32 matrix of kPanelWidth columns.
namespace vmx::compiler {

using op::kPanelWidth;
inline constexpr int64_t kTileRows = 6;
/// The most lanes of any target. Panels in scratch have room for a multiple of this many rows.
inline constexpr int64_t kWidestVector = 16;
/// The steps of a narrow tile that share one turn of its loop and one fetch.
inline constexpr int kNarrowSteps = 4;

/// result[rows, columns] (+)= left[rows, depth] * panel[depth, columns]. Strides are in elements. It may write all
/// kPanelWidth columns of the result.
struct Tile {
  Val left;
  Val leftStride;
  Val panel;
  Val depth;
  Val result;
  Val resultStride;
  Val rows;  // 1 to kTileRows
  Val columns;
  Val accumulate = 0;
  /// While it works it fetches `depth * fetchStep` bytes from `fetch` on into the second-level cache.
  Val fetch;
  Val fetchStep = 0;
  /// With this, those bytes are instead a stream that ends here, and it fetches ahead of them. The step is then a whole
  /// row of the panel or half of one.
  Val streamEnd;
  /// For bytes, room for twice `left`.
  Val halves;
};

/// Calls the function that multiplies tiles, which all kernels of a module share.
void multiplyTile(Evaluator& e, const Tile& tile, Factors factors = Factors::F32);
/// Starts to fetch the panels of the call's items, if the product has few rows, and gives their end.
Val streamPanels(Evaluator& e, const MatMulSpec& product, Dim panelBytes, int64_t fewRows);
/// Passes some rows of a panel of sums through the product's tail.
void storeTile(Evaluator& e, const MatMulSpec& product, Val sums, Val firstRow, Val rows, Val panel);

/// Shares out `rows` evenly over the fewest tiles, and runs `body(number, firstRow, rows)` for each.
void forTiles(Code& code, Val rows, const std::function<void(Val, Val, Val)>& body);
inline Val tileCount(Val rows) { return divideUnsigned(rows + (kTileRows - 1), kTileRows); }

/// Turns as many vectors as they have lanes from rows into columns.
void transposeVectors(std::vector<Val>& vectors);

/// Fills a panel with `element` for the rows and columns of two spans, which must have their ends.
void packPanel(Evaluator& e, Expr element, const Evaluator::Span& rows, const Evaluator::Span& columns, Val panel);

}  // namespace vmx::compiler
