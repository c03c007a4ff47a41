// Channels run along the lanes, and a tile of neighbouring output positions keeps its totals in registers. For each row
// of taps, every column of the image under the tile is loaded once and goes into all the totals whose window holds it.
// A row or a column in the padding, or past the last output position, is jumped over, so borders and short rows need no
// code of their own.

#include <algorithm>
#include <array>
#include <bit>
#include <limits>

#include "compiler/codegen/elements.h"
#include "compiler/cpu/loops/nest_forms.h"
#include "compiler/cpu/tuning.h"
#include "compiler/shape/proof.h"

namespace vmx::compiler {
namespace {

constexpr int64_t kItemOutputs = tuning::kWindowTilesInItem * tuning::kWindowTileOutputs;
/// A larger window is summed row by row, which keeps its rounding error down. One of many rows is left to a plain nest.
constexpr int64_t kMostTapsInOneSum = tuning::kChainLength;
constexpr int64_t kMostRowsOfSum = tuning::kChainLength;

int rowLoopOf(const NestSpec& nest) { return static_cast<int>(nest.loops.size()) - 2; }
int lastTapOf(Expr reduction) { return position::kReduction + static_cast<int>(reduction->dims.size()) - 1; }

/// The positions and extents of the loops that run within one row of output positions.
std::vector<std::pair<int, Dim>> loopsInRow(const NestSpec& nest, const WindowNest& window) {
  const int row = rowLoopOf(nest);
  std::vector<std::pair<int, Dim>> loops = {{row, nest.loops[row]}, {row + 1, nest.loops.back()}};
  int tap = position::kReduction;
  for (const Dim extent : window.reduction->dims) loops.emplace_back(tap++, extent);
  return loops;
}

bool isNeutral(Expr fill, ScalarOp combine) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  const float neutral = combine == ScalarOp::Add ? 0 : combine == ScalarOp::Max ? -kInfinity : kInfinity;
  return fill->kind == ExprKind::Literal && fill->bits == std::bit_cast<uint32_t>(neutral);
}

void splitCondition(Dim condition, IndexSet alongRow, WindowNest& window) {
  if (condition.kind() == DimKind::Min) {
    for (const Dim part : condition.operands()) splitCondition(part, alongRow, window);
    return;
  }
  Dim& side = (condition.indices() & alongRow) != 0 ? window.columnInside : window.rowInside;
  side = both(side, condition);
}

/// A column of the image under a tile.
struct Column {
  Dim offset;  // from the sample of the tile's first output position and tap
  Dim inside;  // in terms of the tile's first output position
  std::vector<std::pair<int, int>> outputsAndTaps;
  Val counts;
};

class WindowSchedule {
 public:
  WindowSchedule(Evaluator& e, const NestSpec& nest, const WindowNest& window)
      : e_(e),
        code_(e.code()),
        window_(window),
        row_(rowLoopOf(nest)),
        lastTap_(lastTapOf(window.reduction)),
        taps_(static_cast<int>(window.reduction->dims.back().constant())),
        outputs_(
            static_cast<int>(std::clamp<int64_t>(intervalOf(nest.loops[row_]).max, 1, tuning::kWindowTileOutputs))),
        channels_{.position = row_ + 1, .extent = nest.loops.back(), .lanes = e.lanesFor(nest.loops.back())},
        store_(nest.store) {
    store_.value = pool_.rewrite(
        store_.value, [&](Expr node) { return node->kind == ExprKind::Reduce ? pool_.result(node->dtype) : node; });
    listColumns(nest.loops[row_]);
  }

  /// The output positions from `first` on that come before `end`.
  void emitTile(Val first, Val end) {
    const Val outputs = end - first;
    e_.at(row_, first, [&] {
      for (Column& column : columns_) {
        column.counts = e_.condition(column.inside) & (outputs > column.outputsAndTaps.front().first);
      }
      e_.forLanes(channels_, {}, [&](Val channel) {
        const Val neutral = splat(neutralElement(code_, window_.reduction->op, DType::F32), channels_.lanes);
        totals_.clear();
        for (int output = 0; output < outputs_; ++output) totals_.emplace_back(neutral);
        forRowsOfTaps(position::kReduction,
                      [&] { sumsByRows() ? addSumOfRow(channel, neutral) : addRow(channel, totals_); });
        storeFrom(0, first, outputs);
      });
    });
  }

  int outputs() const { return outputs_; }

 private:
  void listColumns(Dim rowLength) {
    const Dim first = window_.sample->dims[0].node()->scope->index(row_, rowLength);
    for (int output = 0; output < outputs_; ++output) {
      for (int tap = 0; tap < taps_; ++tap) {
        const Dim offset = window_.outputStride * output + window_.tapStride * tap;
        const Dim inside = substituteIndex(substituteIndex(window_.columnInside, lastTap_, tap), row_, first + output);
        auto column =
            std::ranges::find_if(columns_, [&](const Column& c) { return c.offset == offset && c.inside == inside; });
        if (column == columns_.end()) column = columns_.insert(column, {offset, inside});
        column->outputsAndTaps.emplace_back(output, tap);
      }
    }
  }

  void forRowsOfTaps(int position, const Evaluator::Body& body) {
    if (position == lastTap_) return code_.when(e_.condition(window_.rowInside), [&] { e_.inBlock(body); });
    code_.loop(e_(window_.reduction->dims[position - position::kReduction]),
               [&](Val tap) { e_.at(position, tap, [&] { forRowsOfTaps(position + 1, body); }); });
  }

  bool sumsByRows() const {
    Expr reduction = window_.reduction;
    return reduction->op == ScalarOp::Add && !provablyAtMost(elementCount(reduction->dims), kMostTapsInOneSum);
  }

  void addSumOfRow(Val channel, Val zero) {
    std::vector<Variable> sums;
    for (int output = 0; output < outputs_; ++output) sums.emplace_back(zero);
    addRow(channel, sums);
    for (int output = 0; output < outputs_; ++output) totals_[output].set(totals_[output].get() + sums[output].get());
  }

  void addRow(Val channel, const std::vector<Variable>& totals) {
    std::vector<Val> factors;
    for (int tap = 0; window_.factor != nullptr && tap < taps_; ++tap) {
      e_.at(lastTap_, tap, [&] { factors.push_back(e_(window_.factor)); });
    }
    const Dim start = substituteIndex(substituteIndex(window_.sample->dims[0], lastTap_, 0), channels_.position, 0);
    const Val samples = advance(e_.buffer(window_.sample->slot), e_(start) + channel, Kind::F32);
    for (const Column& column : columns_) {
      code_.when(column.counts, [&] {
        const Val sample = load(advance(samples, e_(column.offset), Kind::F32), Kind::F32, channels_.lanes, e_.mask());
        for (const auto& [output, tap] : column.outputsAndTaps) {
          const Val total = totals[output].get();
          totals[output].set(factors.empty() ? combined(window_.reduction->op, DType::F32, total, sample)
                                             : fma(sample, factors[tap], total));
        }
      });
    }
  }

  void storeFrom(int output, Val first, Val outputs) {
    e_.at(row_, first + output, [&] { e_.withResult(totals_[output].get(), [&] { e_.store(store_); }); });
    if (output + 1 < outputs_) code_.when(outputs > output + 1, [&] { storeFrom(output + 1, first, outputs); });
  }

  Evaluator& e_;
  Code& code_;
  const WindowNest& window_;
  int row_;
  int lastTap_;
  int taps_;
  int outputs_;
  Evaluator::Span channels_;
  ExprPool pool_;
  Store store_;
  std::vector<Column> columns_;
  std::vector<Variable> totals_;
};

}  // namespace

std::optional<WindowNest> asWindowNest(const NestSpec& nest) {
  std::vector<Expr> reductions;
  forEachNode(nest.store.value, [&](Expr node) {
    if (node->kind == ExprKind::Reduce) reductions.push_back(node);
  });
  const int row = rowLoopOf(nest);
  if (row < 0 || reductions.size() != 1 || nest.rowBytes != 0) return std::nullopt;
  WindowNest window = {.reduction = reductions[0], .sample = reductions[0]->operands[0]};
  const ScalarOp combine = window.reduction->op;
  const Dim taps = window.reduction->dims.back();
  if (window.reduction->dtype != DType::F32 || combine == ScalarOp::Mul || !taps.isConstant() ||
      !provablyLess(0, taps) || taps.constant() > tuning::kMostTapsInRow) {
    return std::nullopt;
  }
  const Dim rows = elementCount(slice(window.reduction->dims, 0, -1));
  if (combine == ScalarOp::Add && !provablyAtMost(rows, kMostRowsOfSum)) return std::nullopt;

  if (combine == ScalarOp::Add && window.sample->kind == ExprKind::Apply && window.sample->op == ScalarOp::Mul) {
    window.factor = window.sample->operands[1];
    window.sample = window.sample->operands[0];
    if (window.factor->uses(row)) return std::nullopt;
  }
  const int lastTap = lastTapOf(window.reduction);
  if (window.sample->kind == ExprKind::Guard && isNeutral(window.sample->operands[1], combine)) {
    splitCondition(window.sample->dims[0], indexBit(row) | indexBit(lastTap), window);
    window.sample = window.sample->operands[0];
  }
  const IndexSet outerTaps = indexBit(lastTap) - indexBit(position::kReduction);
  if (window.sample->kind != ExprKind::Load || !window.sample->operands.empty() || window.rowInside.uses(row + 1) ||
      (window.columnInside.indices() & (indexBit(row + 1) | outerTaps)) != 0) {
    return std::nullopt;
  }

  std::array<Dim, 3> strides;
  const std::array positions = {row + 1, row, lastTap};
  for (size_t k = 0; k < strides.size(); ++k) {
    const std::optional<Linear> offset = linearIn(window.sample->dims[0], positions[k]);
    if (!offset || offset->stride.indices() != 0) return std::nullopt;
    strides[k] = offset->stride;
  }
  window.outputStride = strides[1];
  window.tapStride = strides[2];
  return strides[0] == 1 && window.outputStride != 0 ? std::optional(window) : std::nullopt;
}

Dim firstSampleOf(const NestSpec& nest, const WindowNest& window) {
  Dim offset = window.sample->dims[0];
  for (const auto& [position, extent] : loopsInRow(nest, window)) offset = substituteIndex(offset, position, 0);
  return offset;
}

std::optional<Dim> reachOf(const NestSpec& nest, const WindowNest& window) {
  Dim reach = 1;
  for (const auto& [position, extent] : loopsInRow(nest, window)) {
    const std::optional<Linear> offset = linearIn(window.sample->dims[0], position);
    if (!offset || offset->stride.indices() != 0 || !provablyNonNegative(offset->stride)) return std::nullopt;
    reach = reach + offset->stride * max(extent - 1, 0);
  }
  return reach;
}

Shape itemsOf(const NestSpec& nest, const WindowNest&) {
  return join(slice(nest.loops, 0, -2), Shape{ceilDiv(nest.loops[rowLoopOf(nest)], kItemOutputs)});
}

void emitNest(Evaluator& e, const NestSpec& nest, const WindowNest& window) {
  WindowSchedule schedule(e, nest, window);
  const int row = rowLoopOf(nest);
  e.forItems(itemsOf(nest, window), [&](std::span<const Val> item) {
    const Val begin = item[row] * kItemOutputs;
    const Val end = min(begin + kItemOutputs, e(nest.loops[row]));
    e.at(0, item.first(row),
         [&] { e.code().loop(begin, end, schedule.outputs(), [&](Val first) { schedule.emitTile(first, end); }); });
  });
}

}  // namespace vmx::compiler
