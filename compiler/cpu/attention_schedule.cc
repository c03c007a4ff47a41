// A work item is a run of queries of one head. The keys and values are packed into panels once for all the items of a
// call that share them. Then a few queries at a time get their scores, their softmax and their result, so that only
// those few rows of the score matrix ever exist, and only for the keys that their mask shows.

#include "compiler/cpu/decoding_schedule.h"
#include "compiler/cpu/depth_blocks.h"
#include "compiler/cpu/schedules.h"
#include "compiler/cpu/score_rows.h"
#include "compiler/cpu/tile.h"
#include "compiler/kernel/attention_traits.h"

namespace vmx::compiler {
namespace {

constexpr int64_t kBlockQueries = 4 * kTileRows;
constexpr int64_t kItemQueries = 8 * kBlockQueries;
/// The most terms that a microkernel sums at once, of either product.
constexpr int64_t kAttentionPiece = 128;
/// With fewer queries than this, packing does not pay.
constexpr int64_t kFewestPackedQueries = 4;

/// Offsets and strides in scratch, in floats.
struct AttentionScratch {
  explicit AttentionScratch(const AttentionSpec& a)
      : depthStride(roundUp(a.depth, kWidestVector)),
        keyStride(roundUp(a.keys, kPanelWidth)),
        values(keyStride * depthStride),
        queries(values + roundUp(a.width, kPanelWidth) * keyStride),
        scores(queries + kBlockQueries * depthStride),
        results(scores + ScoreRows::floatsFor(a, kBlockQueries)),
        end(results + 2 * kBlockQueries * kPanelWidth) {}

  Dim depthStride;
  Dim keyStride;
  Dim keys = 0;
  Dim values;
  Dim queries;
  Dim scores;
  Dim results;  // and their totals
  Dim end;
};

Shape itemsOf(const AttentionSpec& a) { return join(a.batch, Shape{ceilDiv(a.queries, kItemQueries)}); }

class AttentionSchedule {
 public:
  AttentionSchedule(Evaluator& e, const AttentionSpec& attention, int64_t sharing)
      : e_(e),
        code_(e.code()),
        a_(attention),
        sharing_(sharing),
        scratch_(attention),
        lanes_(e.target().lanes),
        keys_{.position = a_.keyPosition(), .extent = a_.keys, .begin = code_.integer(0), .end = e(a_.keys)},
        depth_{.position = a_.depthPosition(), .extent = a_.depth, .end = e(a_.depth)},
        width_{.position = a_.widthPosition(), .extent = a_.width, .end = e(a_.width)} {}

  void emit() {
    const Variable isFirst(code_.integer(1, Kind::Bool));
    const Dim runs = max(itemsOf(a_).back(), 1);
    const Val runQueries = e_(roundUp(ceilDiv(a_.queries, runs), kTileRows));
    e_.forItems(itemsOf(a_), [&](std::span<const Val> item) {
      e_.at(0, item.first(a_.batch.size()), [&] {
        const Val inRun = sharing_ == 1 ? item.back() : item.back() | item[item.size() - 2] % sharing_;
        code_.when(isFirst.get() | equal(inRun, 0), [&] { e_.inBlock([&] { packKeysAndValues(); }); });
        isFirst.set(0);
        const Val begin = item.back() * runQueries;
        const Val end = min(begin + runQueries, e_(a_.queries));
        code_.loop(begin, end, kBlockQueries, [&](Val first) {
          firstQuery_ = first;
          rows_ = min(end - first, kBlockQueries);
          ScoreRows scores(e_, a_, keys_, place(scratch_.scores, 0), kBlockQueries,
                           [&](const auto& body) { forRows(body); });
          computeProducts(scores);
          scores.weigh();
          computeResults(scores);
        });
      });
    });
  }

 private:
  Val place(Dim area, Val offset) { return advance(e_.scratch(), e_(area) + offset, Kind::F32); }

  void forPanels(const Evaluator::Span& whole, const std::function<void(const Evaluator::Span&)>& body) {
    code_.loop(whole.begin, whole.end, kPanelWidth, [&](Val first) {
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

  void computeProducts(const ScoreRows& scores) {
    const Val stride = e_(scratch_.depthStride);
    forRows([&](Val row) {
      e_.forLanes(depth_, {a_.query},
                  [&](Val k) { store(place(scratch_.queries, row * stride + k), splat(e_(a_.query), lanes_)); });
    });
    forPanels(scores.keys(), [&](const Evaluator::Span& keys) {
      code_.loop(0, max(depth_.end, 1), kAttentionPiece, [&](Val k) {
        forTiles(code_, rows_, [&](Val, Val row, Val rows) {
          multiplyTile(e_, {.left = place(scratch_.queries, row * stride + k),
                            .leftStride = stride,
                            .panel = advance(keyPanel(keys.begin), k * kPanelWidth, Kind::F32),
                            .depth = min(depth_.end - k, kAttentionPiece),
                            .result = scores.at(row, keys.begin),
                            .resultStride = scores.stride(),
                            .rows = rows,
                            .columns = keys.end - keys.begin,
                            .accumulate = k});
        });
      });
    });
  }

  void computeResults(const ScoreRows& scores) {
    const Evaluator::Span& keys = scores.keys();
    const DepthBlocks blocks(e_, ceilDiv(a_.keys, kAttentionPiece), kBlockQueries * kPanelWidth, false);
    forPanels(width_, [&](const Evaluator::Span& columns) {
      code_.loop(keys.begin, max(keys.end, 1), kAttentionPiece, [&](Val key) {
        const Val piece = divideUnsigned(key - keys.begin, kAttentionPiece);
        forTiles(code_, rows_, [&](Val, Val row, Val rows) {
          multiplyTile(e_, {.left = scores.at(row, key),
                            .leftStride = scores.stride(),
                            .panel = advance(valuePanel(columns.begin), key * kPanelWidth, Kind::F32),
                            .depth = min(keys.end - key, kAttentionPiece),
                            .result = place(scratch_.results, row * kPanelWidth),
                            .resultStride = kPanelWidth,
                            .rows = rows,
                            .columns = columns.end - columns.begin,
                            .accumulate = blocks.accumulates(piece)});
        });
        blocks.collect(piece, key + kAttentionPiece >= keys.end, place(scratch_.results, 0), rows_ * kPanelWidth);
      });
      forRows([&](Val row) {
        const Val scale = scores.factor(row);
        e_.forLanes(columns, {a_.store.value}, [&](Val column) {
          const Val sums =
              load(place(scratch_.results, row * kPanelWidth + (column - columns.begin)), Kind::F32, lanes_);
          e_.withResult(sums * scale, [&] { e_.store(a_.store); });
        });
      });
    });
  }

  Evaluator& e_;
  Code& code_;
  const AttentionSpec& a_;
  int64_t sharing_;
  AttentionScratch scratch_;
  int lanes_;
  Evaluator::Span keys_;
  Evaluator::Span depth_;
  Evaluator::Span width_;
  Val firstQuery_;
  Val rows_;
};

}  // namespace

std::vector<Stage> planCpuStages(const AttentionSpec& attention, const StageContext& context) {
  const int64_t sharing = headsSharingKeys(attention, context.scope, context.pool);
  // Without a cache, few queries have few keys, and a second kernel would gain nothing.
  Dim isFew = attention.queries == attention.keys ? 0 : isLess(attention.queries, kFewestPackedQueries);
  std::vector<Stage> stages = isFew != 0 ? planDecoding(attention, sharing, isFew) : std::vector<Stage>();
  if (stages.empty()) isFew = 0;
  if (isFew == 1) return stages;

  LaunchPlan plan = costOf(attention);
  plan.items = elementCount(itemsOf(attention)) * isNot(isFew);
  plan.scratchBytes = AttentionScratch(attention).end * sizeof(float);
  stages.push_back(
      {"", plan, CpuCode{[attention, sharing](Evaluator& e) { AttentionSchedule(e, attention, sharing).emit(); }}});
  return stages;
}

}  // namespace vmx::compiler
