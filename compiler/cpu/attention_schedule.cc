// A work item is a run of queries of one head. The head's keys and values are packed into panels once for all of its
// items that a call holds. Then a few queries at a time get their scores, their softmax and their result, so that
// only those few rows of the score matrix ever exist.

#include "compiler/codegen/elements.h"
#include "compiler/codegen/math.h"
#include "compiler/cpu/schedules.h"
#include "compiler/cpu/tile.h"

namespace vmx::compiler {
namespace {

constexpr int64_t kBlockQueries = 4 * kTileRows;
constexpr int64_t kItemQueries = 8 * kBlockQueries;
constexpr int64_t kPieceKeys = 256;

/// Offsets and strides in scratch, in floats.
struct Scratch {
  explicit Scratch(const AttentionSpec& a)
      : depthStride(roundUp(a.depth, kWidestVector)),
        keyStride(roundUp(a.keys, kPanelWidth)),
        scoreStride(keyStride + kWidestVector),  // so that rows do not share cache sets
        values(keyStride * depthStride),
        queries(values + roundUp(a.width, kPanelWidth) * keyStride),
        scores(queries + kBlockQueries * depthStride),
        results(scores + kBlockQueries * scoreStride),
        perRow(results + kBlockQueries * kPanelWidth),
        end(perRow + kBlockQueries) {}

  Dim depthStride;
  Dim keyStride;
  Dim scoreStride;
  Dim keys = 0;
  Dim values;
  Dim queries;
  Dim scores;
  Dim results;
  Dim perRow;  // each row's largest score, and later the reciprocal of its weights' sum
  Dim end;
};

Shape itemsOf(const AttentionSpec& a) { return join(a.batch, Shape{ceilDiv(a.queries, kItemQueries)}); }

class AttentionSchedule {
 public:
  AttentionSchedule(Evaluator& e, const AttentionSpec& attention)
      : e_(e),
        code_(e.code()),
        a_(attention),
        scratch_(attention),
        lanes_(e.target().lanes),
        keys_{.position = a_.keyPosition(), .extent = a_.keys, .end = e(a_.keys)},
        depth_{.position = a_.depthPosition(), .extent = a_.depth, .end = e(a_.depth)},
        width_{.position = a_.widthPosition(), .extent = a_.width, .end = e(a_.width)} {}

  void emit() {
    const Variable isFirst(code_.integer(1, Kind::Bool));
    const Dim runs = max(itemsOf(a_).back(), 1);
    const Val runQueries = e_(roundUp(ceilDiv(a_.queries, runs), kTileRows));
    e_.forItems(itemsOf(a_), [&](std::span<const Val> item) {
      e_.at(0, item.first(a_.batch.size()), [&] {
        code_.when(isFirst.get() | equal(item.back(), 0), [&] { e_.inBlock([&] { packKeysAndValues(); }); });
        isFirst.set(0);
        const Val begin = item.back() * runQueries;
        const Val end = min(begin + runQueries, e_(a_.queries));
        code_.loop(begin, end, kBlockQueries, [&](Val first) {
          firstQuery_ = first;
          rows_ = min(end - first, kBlockQueries);
          computeScores();
          computeWeights();
          computeResults();
        });
      });
    });
  }

 private:
  Val place(Dim area, Val offset) { return advance(e_.scratch(), e_(area) + offset, Kind::F32); }
  Val scoreAt(Val row, Val key) { return place(scratch_.scores, row * e_(scratch_.scoreStride) + key); }
  Val loadVector(Val pointer) const { return load(pointer, Kind::F32, lanes_); }
  bool weightsAreProbabilities() const { return a_.weight->kind == ExprKind::Result; }

  void forPanels(const Evaluator::Span& whole, const std::function<void(const Evaluator::Span&)>& body) {
    code_.loop(0, whole.end, kPanelWidth, [&](Val first) {
      e_.inBlock([&] { body({whole.position, whole.extent, first, min(first + kPanelWidth, whole.end)}); });
    });
  }

  void forRows(const std::function<void(Val)>& body) {
    code_.loop(rows_, [&](Val row) { e_.at(a_.queryPosition(), firstQuery_ + row, [&] { body(row); }); });
  }

  Val keyPanel(Val firstKey) { return place(scratch_.keys, firstKey * e_(scratch_.depthStride)); }
  Val valuePanel(Val firstColumn) { return place(scratch_.values, firstColumn * e_(scratch_.keyStride)); }

  void packKeysAndValues() {
    forPanels(keys_, [&](const Evaluator::Span& keys) { packPanel(e_, a_.key, depth_, keys, keyPanel(keys.begin)); });
    forPanels(width_, [&](const Evaluator::Span& columns) {
      packPanel(e_, a_.value, keys_, columns, valuePanel(columns.begin));
    });
  }

  void computeScores() {
    const Val stride = e_(scratch_.depthStride);
    forRows([&](Val row) {
      e_.forLanes(depth_, {a_.query},
                  [&](Val k) { store(place(scratch_.queries, row * stride + k), splat(e_(a_.query), lanes_)); });
    });
    forPanels(keys_, [&](const Evaluator::Span& keys) {
      forTiles(code_, rows_, [&](Val, Val row, Val rows) {
        multiplyTile(e_, {.left = place(scratch_.queries, row * stride),
                          .leftStride = stride,
                          .panel = keyPanel(keys.begin),
                          .depth = depth_.end,
                          .result = scoreAt(row, keys.begin),
                          .resultStride = e_(scratch_.scoreStride),
                          .rows = rows,
                          .columns = keys.end - keys.begin});
      });
    });
  }

  /// Each pass goes over all rows before the next starts, so that one row's sum of lanes overlaps the next row's work.
  void computeWeights() {
    auto larger = [](Val a, Val b) { return max(a, b); };  // a NaN score spoils its row in the next pass anyway
    forRows([&](Val row) {
      const Val lowest = neutralElement(code_, ScalarOp::Max, DType::F32);
      const Variable peak(splat(lowest, lanes_));
      e_.forLanes(keys_, {a_.score}, [&](Val key) {
        e_.withResult(loadVector(scoreAt(row, key)), [&] {
          const Val score = e_.maskedOr(e_(a_.score), lowest);
          store(scoreAt(row, key), score);
          peak.set(larger(score, peak.get()));
        });
      });
      store(place(scratch_.perRow, row), foldLanes(peak.get(), larger));
    });
    forRows([&](Val row) {
      const Val peak = load(place(scratch_.perRow, row), Kind::F32);
      const Variable total(splat(code_.real(0), lanes_));
      code_.loop(0, keys_.end, lanes_, [&](Val key) {
        const Val weight = math::expBelowOne(loadVector(scoreAt(row, key)) - peak);
        store(scoreAt(row, key), weight);
        total.set(total.get() + weight);
      });
      const Val sum = foldLanes(total.get(), [](Val a, Val b) { return a + b; });
      store(place(scratch_.perRow, row), select(keys_.end > 0, 1 / sum, 0));
    });
    if (weightsAreProbabilities()) return;  // the results are scaled instead, which is less work
    forRows([&](Val row) {
      const Val scale = load(place(scratch_.perRow, row), Kind::F32);
      e_.forLanes(keys_, {a_.weight}, [&](Val key) {
        e_.withResult(loadVector(scoreAt(row, key)) * scale, [&] { store(scoreAt(row, key), e_(a_.weight)); });
      });
    });
  }

  void computeResults() {
    forPanels(width_, [&](const Evaluator::Span& columns) {
      code_.loop(0, max(keys_.end, 1), kPieceKeys, [&](Val key) {
        forTiles(code_, rows_, [&](Val, Val row, Val rows) {
          multiplyTile(e_, {.left = scoreAt(row, key),
                            .leftStride = e_(scratch_.scoreStride),
                            .panel = advance(valuePanel(columns.begin), key * kPanelWidth, Kind::F32),
                            .depth = min(keys_.end - key, kPieceKeys),
                            .result = place(scratch_.results, row * kPanelWidth),
                            .resultStride = kPanelWidth,
                            .rows = rows,
                            .columns = columns.end - columns.begin,
                            .accumulate = key});
        });
      });
      forRows([&](Val row) {
        const Val scale = weightsAreProbabilities() ? load(place(scratch_.perRow, row), Kind::F32) : code_.real(1);
        e_.forLanes(columns, {a_.store.value}, [&](Val column) {
          const Val sums = loadVector(place(scratch_.results, row * kPanelWidth + (column - columns.begin)));
          e_.withResult(sums * scale, [&] { e_.store(a_.store); });
        });
      });
    });
  }

  Evaluator& e_;
  Code& code_;
  const AttentionSpec& a_;
  Scratch scratch_;
  int lanes_;
  Evaluator::Span keys_;
  Evaluator::Span depth_;
  Evaluator::Span width_;
  Val firstQuery_;
  Val rows_;
};

}  // namespace

LaunchPlan planLaunch(const AttentionSpec& attention) {
  const Dim heads = elementCount(attention.batch);
  const Dim features = attention.depth + attention.width;
  return {.items = elementCount(itemsOf(attention)),
          .scratchBytes = Scratch(attention).end * sizeof(float),
          .flops = heads * attention.queries * attention.keys * features * 2,
          .bytes = heads * (attention.queries + attention.keys) * features * sizeof(float)};
}

void emitSchedule(Evaluator& e, const AttentionSpec& attention) { AttentionSchedule(e, attention).emit(); }

}  // namespace vmx::compiler
