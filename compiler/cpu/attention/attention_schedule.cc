// A work item is a run of blocks of queries of one head. The keys and values are packed into panels once for all the
// items of a call that share them. Then a block at a time gets its scores, its softmax and its results, so that only
// those few rows of the score matrix ever exist, and only for the keys that their mask shows. The blocks are the same
// for any number of threads, and so are the results.

#include "compiler/cpu/attention/decoding_schedule.h"
#include "compiler/cpu/attention/score_rows.h"
#include "compiler/cpu/matmul/blocked_driver.h"
#include "compiler/cpu/matmul/panels.h"
#include "compiler/cpu/matmul/tile.h"
#include "compiler/cpu/schedules.h"
#include "compiler/kernel/attention_traits.h"

namespace vmx::compiler {
namespace {

struct AttentionPlan {
  AttentionPlan(const AttentionSpec& a, const StageContext& context)
      : types(operandTypesFor(a.operandType)),
        tile(context.isa.baselineFor(types).tile),
        depthGroup(context.isa.baselineFor(types).depthGroup),
        blockQueries(tuning::kTilesInQueryBlock * tile.rows),
        sharing(headsSharingKeys(a, context.scope, context.pool)),
        queryBlocks(ceilDiv(a.queries, blockQueries)),
        runs(blocksFor({.fewestBlocks = ceilDiv(a.queries, blockQueries * tuning::kQueryBlocksInItem),
                        .mostBlocks = queryBlocks,
                        .itemsInBlock = elementCount(a.batch)},
                       context.threads())),
        depthStride(roundUp(ceilDiv(a.depth, depthGroup), kWidestVector)),
        keyStride(ceilDiv(a.keys, tile.columns) * (tile.columns / depthGroup)),
        values(keyStride * depthGroup * depthStride),
        queries(values + roundUp(a.width, tile.columns) * keyStride),
        scores(queries + blockQueries * depthStride),
        results(scores + ScoreRows::floatsFor(a, blockQueries, tile.columns)),
        end(results + 2 * blockQueries * tile.columns) {}

  OperandTypes types;
  TileShape tile;
  int depthGroup;
  int64_t blockQueries;
  int64_t sharing;
  Dim queryBlocks;
  Dim runs;  // of blocks, for each head
  // Offsets and strides in the scratch, in words of 32 bits.
  Dim depthStride;
  Dim keyStride;
  Dim keys = 0;
  Dim values;
  Dim queries;
  Dim scores;
  Dim results;  // and their totals
  Dim end;
};

class AttentionSchedule {
 public:
  AttentionSchedule(Evaluator& e, const AttentionSpec& attention, const AttentionPlan& plan)
      : e_(e),
        code_(e.code()),
        a_(attention),
        plan_(plan),
        panelWidth_(plan.tile.columns),
        lanes_(e.processor().lanes),
        keys_{.position = a_.keyPosition(), .extent = a_.keys, .begin = code_.integer(0), .end = e(a_.keys)},
        depth_{.position = a_.depthPosition(), .extent = a_.depth, .begin = code_.integer(0), .end = e(a_.depth)},
        width_{.position = a_.widthPosition(), .extent = a_.width, .end = e(a_.width)} {}

  void emit() {
    const Variable isFirst(code_.integer(1, Kind::Bool));
    const EvenShares blocksOf(e_(plan_.queryBlocks), e_(plan_.runs));
    e_.forItems(join(a_.batch, Shape{plan_.runs}), [&](std::span<const Val> item) {
      e_.at(0, item.first(a_.batch.size()), [&] {
        const Val sinceNewKeys = plan_.sharing == 1 ? item.back() : item.back() | item[item.size() - 2] % plan_.sharing;
        code_.when(isFirst.get() | equal(sinceNewKeys, 0), [&] { e_.inBlock([&] { packKeysAndValues(); }); });
        isFirst.set(0);
        const Share blocks = blocksOf[item.back()];
        code_.loop(blocks.count, [&](Val block) { emitBlock((blocks.first + block) * plan_.blockQueries); });
      });
    });
  }

 private:
  void emitBlock(Val firstQuery) {
    firstQuery_ = firstQuery;
    queries_ = {code_.integer(0), min(e_(a_.queries) - firstQuery, plan_.blockQueries)};
    ScoreRows scores(e_, a_, keys_, place(plan_.scores, 0), plan_.blockQueries,
                     [&](const auto& body) { forRows(queries_, body); });
    computeProducts(scores);
    scores.weigh(a_.operandType);
    computeResults(scores);
  }

  Val place(Dim area, Val offset) { return advanceFloats(e_.scratch(), e_(area) + offset); }

  void forPanels(const Evaluator::Span& whole, const std::function<void(const Evaluator::Span&)>& body) {
    code_.loop(whole.begin, whole.end, panelWidth_, [&](Val first) {
      e_.inBlock([&] { body({whole.position, whole.extent, first, min(first + panelWidth_, whole.end)}); });
    });
  }

  void forRows(const Share& rows, const std::function<void(Val)>& body) {
    code_.loop(rows.first, rows.first + rows.count, 1,
               [&](Val row) { e_.at(a_.queryPosition(), firstQuery_ + row, [&] { body(row); }); });
  }

  Val keyPanel(Val firstKey) { return place(plan_.keys, firstKey * e_(plan_.depthStride)); }
  Val valuePanel(Val firstColumn) { return place(plan_.values, firstColumn * e_(plan_.keyStride)); }

  Val wordsOf(Val elements) const { return ceilDiv(elements, plan_.depthGroup); }

  void packKeysAndValues() {
    const auto pack = plan_.depthGroup == 1 ? packPanel : packPairs;
    forPanels(keys_,
              [&](const Evaluator::Span& keys) { pack(e_, a_.key, depth_, keys, keyPanel(keys.begin), panelWidth_); });
    forPanels(width_, [&](const Evaluator::Span& columns) {
      pack(e_, a_.value, keys_, columns, valuePanel(columns.begin), panelWidth_);
    });
  }

  /// The block's rows of `whole.left` times `whole.panel`. The caller adds where the sums go.
  BlockedMatMul blockedOver(const Tile& whole) {
    constexpr int64_t kDepth = tuning::kAttentionDepthBlock;
    auto multiply = [this, whole](const TileStep& step) {
      Tile tile = whole;
      tile.left = advanceFloats(whole.left, step.rows.first * whole.leftStride + step.block * kDepth);
      tile.panel = advanceFloats(whole.panel, step.block * (kDepth * panelWidth_));
      tile.depth = min(whole.depth - step.block * kDepth, kDepth);
      tile.sums = step.sums;
      tile.rows = step.rows.count;
      tile.accumulates = step.accumulates;
      multiplyTile(e_, tile, plan_.types);
    };
    return {.tileRows = plan_.tile.rows,
            .rows = queries_.count,
            .blocks = max(ceilDiv(whole.depth, kDepth), 1),
            .sums = whole.sums,
            .sumStride = whole.sumStride,
            .multiply = multiply};
  }

  void computeProducts(const ScoreRows& scores) {
    const Val stride = e_(plan_.depthStride);
    forRows(queries_, [&](Val row) {
      e_.forLanes(depth_, {a_.query}, [&](Val k) {
        const Val query = plan_.depthGroup == 1 ? splat(e_(a_.query), lanes_) : brainFloatsOf(e_, e_(a_.query));
        store(advance(place(plan_.queries, row * stride), k, query.kind()), query);
      });
    });
    forPanels(scores.keys(), [&](const Evaluator::Span& keys) {
      emitBlocked(e_, blockedOver({.left = place(plan_.queries, 0),
                                   .leftStride = stride,
                                   .panel = keyPanel(keys.begin),
                                   .depth = wordsOf(depth_.end),
                                   .sums = scores.at(queries_.first, keys.begin),
                                   .sumStride = scores.stride(),
                                   .columns = keys.end - keys.begin}));
    });
  }

  void computeResults(const ScoreRows& scores) {
    const Evaluator::Span& keys = scores.keys();
    forPanels(width_, [&](const Evaluator::Span& columns) {
      BlockedMatMul matmul =
          blockedOver({.left = scores.at(queries_.first, wordsOf(keys.begin)),
                       .leftStride = scores.stride(),
                       .panel = advanceFloats(valuePanel(columns.begin), wordsOf(keys.begin) * panelWidth_),
                       .depth = wordsOf(keys.end - keys.begin),
                       .sums = place(plan_.results, 0),
                       .sumStride = panelWidth_,
                       .columns = columns.end - columns.begin});
      matmul.mostBlocks = ceilDiv(a_.keys, tuning::kAttentionDepthBlock);
      matmul.totalsOffset = plan_.blockQueries * panelWidth_;
      matmul.epilogue = [&](const TileStep& step) {
        forRows(step.rows, [&](Val row) {
          const Val scale = scores.factor(row);
          const Val sums = advanceFloats(step.sums, (row - step.rows.first) * panelWidth_ - columns.begin);
          e_.forLanes(columns, {a_.store.value}, [&](Val column) {
            e_.withResult(load(advanceFloats(sums, column), Kind::F32, lanes_) * scale, [&] { e_.store(a_.store); });
          });
        });
      };
      emitBlocked(e_, matmul);
    });
  }

  Evaluator& e_;
  Code& code_;
  const AttentionSpec& a_;
  const AttentionPlan& plan_;
  int64_t panelWidth_;
  int lanes_;
  Evaluator::Span keys_;
  Evaluator::Span depth_;
  Evaluator::Span width_;
  // Of the current block.
  Val firstQuery_;
  Share queries_;
};

}  // namespace

std::vector<Stage> planCpuStages(const AttentionSpec& attention, const StageContext& context) {
  const AttentionPlan plan(attention, context);
  // Without a cache, few queries have few keys, and a second kernel would gain nothing.
  Dim isFew = attention.queries == attention.keys ? 0 : isLess(attention.queries, tuning::kFewestPackedQueries);
  std::vector<Stage> stages = isFew != 0 ? planDecoding(attention, plan.sharing, isFew, context) : std::vector<Stage>();
  if (stages.empty()) isFew = 0;
  if (isFew == 1) return stages;

  Stage& stage = stages.emplace_back(
      Stage{.name = context.nameFor(plan.types),
            .plan = costOf(attention),
            .code = CpuCode{[attention, plan](Evaluator& e) { AttentionSchedule(e, attention, plan).emit(); }},
            .sizes = {plan.runs}});
  stage.plan.items = elementCount(attention.batch) * plan.runs * isNot(isFew);
  stage.plan.scratchBytes = plan.end * sizeof(float);
  return stages;
}

}  // namespace vmx::compiler
