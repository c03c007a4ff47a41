// The innermost loop runs along the lanes, and a tile of neighbouring output positions keeps its totals in registers.
// For each row of taps, every column of the image under the tile is loaded once and goes into all the totals whose
// window holds it. A row or a column in the padding, or past the last output position, is jumped over, so borders and
// short rows need no code of their own.
//
// Those words fit an image with its channels last. With the channels first, the lanes run along the image's rows, a
// tile stands upright, and the padding to the left and right is masked.

#include <algorithm>

#include "compiler/codegen/conversions.h"
#include "compiler/codegen/elements.h"
#include "compiler/cpu/lane_pattern.h"
#include "compiler/cpu/loops/nest_forms.h"
#include "compiler/cpu/tuning.h"
#include "compiler/shape/proof.h"

namespace vmx::compiler {
namespace {

constexpr int64_t kItemOutputs = tuning::kWindowTilesInItem * tuning::kWindowTileOutputs;
/// A larger window is summed row by row, which keeps its rounding error down.
constexpr int64_t kMostTapsInOneSum = tuning::kChainLength;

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
        row_(window.row),
        rowLength_(nest.loops[row_]),
        dtype_(window.reduction->dtype),
        outputs_(
            static_cast<int>(std::clamp<int64_t>(intervalOf(nest.loops[row_]).max, 1, tuning::kWindowTileOutputs))),
        channels_{.position = row_ + 1, .extent = nest.loops.back(), .lanes = e.lanesFor(nest.loops.back())},
        store_(nest.store) {
    store_.value = pool_.rewrite(
        store_.value, [&](Expr node) { return node->kind == ExprKind::Reduce ? pool_.result(node->dtype) : node; });
    listColumns();
    pattern_ = lanePatternOf(window.sample->dims[0], channels_.position, channels_.extent, channels_.lanes);
  }

  /// The output positions from `first` on that come before `end`.
  void emitTile(Val first, Val end) {
    const Val outputs = end - first;
    firstOutput_ = first;
    e_.at(row_, first, [&] {
      for (Column& column : columns_) {
        column.counts = e_.condition(column.inside) & (outputs > column.outputsAndTaps.front().first);
      }
      e_.forLanes(channels_, {}, [&](Val) {
        const Val neutral = splat(neutralElement(code_, window_.reduction->op, dtype_), channels_.lanes);
        totals_.clear();
        for (int output = 0; output < outputs_; ++output) totals_.emplace_back(neutral);
        forRowsOfTaps(position::kReduction, [&] { sumsByRows() ? addSumOfRow(neutral) : addRow(neutral, totals_); });
        hasLongEpilogue() ? storeInLoop(first, outputs) : storeFrom(0, first, outputs);
      });
    });
  }

  int outputs() const { return outputs_; }

 private:
  void listColumns() {
    const Dim first = e_.scope().index(row_, rowLength_);
    for (int output = 0; output < outputs_; ++output) {
      for (int tap = 0; tap < window_.taps; ++tap) {
        const Dim offset = window_.outputStride * output + window_.tapStride * tap;
        const Dim inside =
            substituteIndex(substituteIndex(window_.columnInside, window_.tap, tap), row_, first + output);
        auto column =
            std::ranges::find_if(columns_, [&](const Column& c) { return c.offset == offset && c.inside == inside; });
        if (column == columns_.end()) column = columns_.insert(column, {offset, inside});
        column->outputsAndTaps.emplace_back(output, tap);
      }
    }
  }

  void forRowsOfTaps(int position, const Evaluator::Body& body) {
    const Shape& extents = window_.reduction->dims;
    if (position == position::kReduction + std::ssize(extents)) return e_.where(e_.condition(window_.rowInside), body);
    if (position == window_.tap) return forRowsOfTaps(position + 1, body);
    code_.loop(e_(extents[position - position::kReduction]),
               [&](Val tap) { e_.at(position, tap, [&] { forRowsOfTaps(position + 1, body); }); });
  }

  bool sumsByRows() const {
    Expr reduction = window_.reduction;
    return reduction->op == ScalarOp::Add && !provablyAtMost(elementCount(reduction->dims), kMostTapsInOneSum);
  }

  void addSumOfRow(Val zero) {
    std::vector<Variable> sums;
    for (int output = 0; output < outputs_; ++output) sums.emplace_back(zero);
    addRow(zero, sums);
    for (int output = 0; output < outputs_; ++output) totals_[output].set(totals_[output].get() + sums[output].get());
  }

  Val factorAt(int output, int tap) {
    Val factor;
    e_.at(window_.tap, tap,
          [&] { e_.at(row_, min(firstOutput_ + output, e_(rowLength_) - 1), [&] { factor = e_(window_.factor); }); });
    return factor;
  }

  void addRow(Val neutral, const std::vector<Variable>& totals) {
    const bool sharesFactors = window_.factor != nullptr && !window_.factor->uses(row_);
    std::vector<Val> factors;
    for (int tap = 0; sharesFactors && tap < window_.taps; ++tap) factors.push_back(factorAt(0, tap));
    const DType stored = window_.sample->dtype;
    const Kind kind = memoryKindOf(stored);
    const Dim start = substituteIndex(window_.sample->dims[0], window_.tap, 0);
    const Val samples = advance(e_.buffer(window_.sample->slot), pattern_ ? e_.inFirstLane(start) : 0, kind);
    const std::optional<PatternLoader> loader =
        pattern_ ? std::optional(PatternLoader(*pattern_, e_.mask())) : std::nullopt;
    for (const Column& column : columns_) {
      e_.where(column.counts, [&] {
        const Val first = advance(samples, e_(column.offset), kind);
        Val sample = loader ? (*loader)(first, kind) : e_.loadAt(first, kind, start);
        if (stored != dtype_) sample = decode(sample, stored);
        if (window_.rowInside.uses(channels_.position)) sample = e_.maskedOr(sample, neutral);
        for (const auto& [output, tap] : column.outputsAndTaps) {
          const Val total = totals[output].get();
          totals[output].set(window_.factor == nullptr
                                 ? combined(window_.reduction->op, dtype_, total, sample)
                                 : fma(sample, sharesFactors ? factors[tap] : factorAt(output, tap), total));
        }
      });
    }
  }

  bool hasLongEpilogue() const { return costOf(store_.value, {}).flops.constant() > tuning::kMostUnrolledFlops; }

  void storeInLoop(Val first, Val outputs) {
    const Kind kind = registerKindOf(dtype_);
    const Val memory = code_.stack(int64_t{outputs_} * channels_.lanes * bytesOf(kind));
    auto placeOf = [&](Val output) { return advance(memory, output * code_.integer(channels_.lanes), kind); };
    for (int output = 0; output < outputs_; ++output) store(placeOf(output), totals_[output].get());
    e_.hoist(store_.value, indexBit(row_));
    code_.loop(min(outputs, outputs_), [&](Val output) {
      e_.at(row_, first + output,
            [&] { e_.withResult(load(placeOf(output), kind, channels_.lanes), [&] { e_.store(store_); }); });
    });
  }

  void storeFrom(int output, Val first, Val outputs) {
    e_.at(row_, first + output, [&] { e_.withResult(totals_[output].get(), [&] { e_.store(store_); }); });
    if (output + 1 < outputs_) code_.when(outputs > output + 1, [&] { storeFrom(output + 1, first, outputs); });
  }

  Evaluator& e_;
  Code& code_;
  const WindowNest& window_;
  int row_;
  Dim rowLength_;
  DType dtype_;
  int outputs_;
  Evaluator::Span channels_;
  ExprPool pool_;
  Store store_;
  std::optional<LanePattern> pattern_;
  Val firstOutput_;
  std::vector<Column> columns_;
  std::vector<Variable> totals_;
};

}  // namespace

Shape itemsOf(const NestSpec& nest, const WindowNest& window) {
  return join(slice(nest.loops, 0, -2), Shape{ceilDiv(nest.loops[window.row], kItemOutputs)});
}

void emitNest(Evaluator& e, const NestSpec& nest, const WindowNest& window) {
  WindowSchedule schedule(e, nest, window);
  const int row = window.row;
  e.forItems(itemsOf(nest, window), [&](std::span<const Val> item) {
    const Val begin = item[row] * kItemOutputs;
    const Val end = min(begin + kItemOutputs, e(nest.loops[row]));
    e.at(0, item.first(row),
         [&] { e.code().loop(begin, end, schedule.outputs(), [&](Val first) { schedule.emitTile(first, end); }); });
  });
}

}  // namespace vmx::compiler
