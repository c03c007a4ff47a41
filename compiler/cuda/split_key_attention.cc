// Attention for few queries, which is bound by reading the keys and values. A block takes one query and chunks of 128
// keys. Eight threads read each key together, and each thread ends up with one score. Then the threads spread over the
// values' columns. If the queries do not fill the card, several blocks share the chunks and a second kernel joins them.

#include <algorithm>
#include <bit>

#include "compiler/cuda/attention.h"
#include "compiler/cuda/team.h"
#include "compiler/shape/proof.h"

namespace vmx::compiler::cuda {
namespace {

constexpr int kSplitThreads = 128;
constexpr int kSplitLanes = 4;
constexpr int kReaders = 8;
constexpr Teams kSplitBlock = {kSplitThreads, kSplitThreads};
/// A part's record in the scratch holds its peak, its total and then its sums.
constexpr int kSumsInRecord = 2;

struct Split {
  AttentionSpec attention;
  /// A team for each vector of columns.
  Teams adders;
  Dim parts;

  int columns() const { return adders.count() * kSplitLanes; }
  Shape queries() const { return join(attention.batch, Shape{attention.queries}); }
  Shape blocks() const { return join(queries(), Shape{ceilDiv(attention.width, columns()), parts}); }
  int64_t teamBytes() const { return std::max(adders.sharedBytes(), kSplitBlock.sharedBytes()); }

  /// For the query that the loop variables name.
  Val recordOf(Evaluator& e, Val part) const {
    const Val query = e(flatten(e.scope().indices(queries()), queries()));
    return advance(e.scratch(), (query * e(parts) + part) * e(attention.width + kSumsInRecord), Kind::F32);
  }
};

class PartSchedule {
 public:
  PartSchedule(Evaluator& e, const Split& split, Val columnBlock, Val part)
      : e_(e),
        code_(e.code()),
        split_(split),
        a_(split.attention),
        block_(e, kSplitBlock),
        adders_(e, split.adders),
        part_(part),
        column_(columnBlock * split.columns() + adders_.number() * kSplitLanes),
        softmax_(code_, true),
        sums_(splat(code_.real(0), kSplitLanes)) {}

  void emit() {
    const bool hasTwoPasses = weightsOf(a_) == Weights::Other;
    forChunks([&](Val first, Val score) {
      const Val factor = softmax_.raiseTo(block_.total(score, ScalarOp::Max, DType::F32));
      const Val exponential = softmax_.exponentialOf(score);
      softmax_.add(exponential);
      if (hasTwoPasses) return;
      sums_.set(sums_.get() * factor);
      addValues(first, exponential);
    });
    const Val total = block_.total(softmax_.total(), ScalarOp::Add, DType::F32);
    if (hasTwoPasses) {
      forChunks([&](Val first, Val score) {
        addValues(first, evaluateWith(e_, a_.weight, softmax_.exponentialOf(score) * (1 / total)));
      });
    }
    finish(total);
  }

 private:
  /// `body` gets the chunk's first key and this thread's score, with its key bound.
  void forChunks(const std::function<void(Val, Val)>& body) {
    code_.loop(part_ * kSplitThreads, e_(a_.keys), e_(split_.parts) * kSplitThreads, [&](Val first) {
      const Val product = multiplyKeys(first);
      const Val key = first + e_.thread();
      e_.at(a_.keyPosition(), min(key, e_(a_.keys) - 1), [&] {
        const Val score = evaluateWith(e_, a_.score, product);
        body(first, select(key < e_(a_.keys), score, kLowest));
      });
    });
  }

  Val multiplyKeys(Val firstKey) {
    const Team readers(e_, {kSplitThreads, kReaders});
    std::vector<Variable> products;
    for (int k = 0; k < kReaders; ++k) products.emplace_back(code_.real(0));
    auto multiplyBy = [&](int lanes) {
      if (lanes > 1) e_.requireMultiple(a_.depth, lanes);
      code_.loop(readers.member() * lanes, e_(a_.depth), kReaders * lanes, [&](Val depth) {
        e_.atLanes({.position = a_.depthPosition(), .extent = a_.depth, .lanes = lanes}, depth, {}, [&] {
          const Val query = splat(e_(a_.query), lanes);
          for (int k = 0; k < kReaders; ++k) {
            e_.at(a_.keyPosition(), min(firstKey + readers.number() * kReaders + k, e_(a_.keys) - 1), [&] {
              const Val key = splat(e_(a_.key), lanes);
              Val sum = products[k].get();
              for (int lane = 0; lane < lanes; ++lane) {
                const Val factor = laneOf(query, lane);
                sum = fma(factor, laneOf(key, lane), sum);
              }
              products[k].set(sum);
            });
          }
        });
      });
    };
    e_.ifAligned([&] { multiplyBy(kSplitLanes); }, [&] { multiplyBy(1); });
    Val own = code_.real(0);
    for (int k = 0; k < kReaders; ++k) {
      const Val product = readers.total(products[k].get(), ScalarOp::Add, DType::F32);
      own = select(equal(readers.member(), k), product, own);
    }
    return own;
  }

  void addValues(Val firstKey, Val weight) {
    const Val weights = advance(e_.shared(), split_.teamBytes(), Kind::I8);
    store(advance(weights, e_.thread(), Kind::F32), weight);
    syncBlock(code_);
    auto add = [&](Val mask) {
      e_.atLanes({.position = a_.widthPosition(), .extent = a_.width, .lanes = kSplitLanes}, column_, mask, [&] {
        code_.loop(adders_.member(), min(e_(a_.keys) - firstKey, kSplitThreads), split_.adders.members, [&](Val key) {
          e_.at(a_.keyPosition(), firstKey + key, [&] {
            const Val value = e_(a_.value);
            const Val factor = load(advance(weights, key, Kind::F32), Kind::F32);
            sums_.set(fma(splat(factor, kSplitLanes), splat(value, kSplitLanes), sums_.get()));
          });
        });
      });
    };
    e_.when(column_ < e_(a_.width), [&] {
      e_.ifAligned(
          [&] {
            e_.requireMultiple(a_.width, kSplitLanes);
            add({});
          },
          [&] { add(e_.lanesBefore(column_, e_(a_.width), kSplitLanes)); });
    });
    syncBlock(code_);
  }

  /// Member k of a team stores the team's column k.
  void finish(Val total) {
    Val sum = code_.real(0);
    for (int lane = 0; lane < kSplitLanes; ++lane) {
      const Val all = adders_.total(laneOf(sums_.get(), lane), ScalarOp::Add, DType::F32);
      sum = select(equal(adders_.member(), lane), all, sum);
    }
    const Val column = column_ + adders_.member();
    const Val isStorer = adders_.member() < kSplitLanes;
    e_.when(isStorer & (column < e_(a_.width)), [&] {
      auto storeResult = [&] {
        e_.at(a_.widthPosition(), column,
              [&] { e_.withResult(normalized(e_, a_, sum, total), [&] { e_.store(a_.store); }); });
      };
      code_.when(equal(e_(split_.parts), 1), storeResult, [&] {
        const Val record = split_.recordOf(e_, part_);
        store(advance(record, column + kSumsInRecord, Kind::F32), sum);
        code_.when(equal(column, 0), [&] {
          store(record, softmax_.peak());
          store(advance(record, 1, Kind::F32), total);
        });
      });
    });
  }

  Evaluator& e_;
  Code& code_;
  const Split& split_;
  const AttentionSpec& a_;
  Team block_;
  Team adders_;
  Val part_;
  Val column_;
  RunningSoftmax softmax_;
  Variable sums_;
};

void emitJoin(Evaluator& e, const Split& split, Val column) {
  const RunningSoftmax softmax(e.code(), true);
  const Variable sum(e.code().real(0));
  e.code().loop(e(split.parts), [&](Val part) {
    e.inBlock([&] {
      const Val record = split.recordOf(e, part);
      auto field = [&](Val number) { return load(advance(record, number, Kind::F32), Kind::F32); };
      const Val peak = field(0);
      const Val factor = softmax.raiseTo(peak);
      const Val share = softmax.exponentialOf(peak);
      softmax.add(field(1) * share);
      const Val added = field(column + kSumsInRecord) * share;
      sum.set(fma(sum.get(), factor, added));
    });
  });
  const Val total = softmax.total();
  e.at(split.attention.widthPosition(), column, [&] {
    e.withResult(normalized(e, split.attention, sum.get(), total), [&] { e.store(split.attention.store); });
  });
}

}  // namespace

std::vector<Stage> splitKeyStages(const AttentionSpec& attention, const StageContext& context) {
  const auto vectors =
      static_cast<uint64_t>(std::clamp<int64_t>(intervalOf(ceilDiv(attention.width, kSplitLanes)).max, 1, kWarp));
  Split split = {attention, {kSplitThreads, kSplitThreads / static_cast<int>(std::bit_ceil(vectors)), true}, 1};
  if (weightsOf(attention) != Weights::Other) {
    const Dim enough = floorDiv(8 * context.processors(), max(elementCount(split.blocks()), 1));
    split.parts = max(min(ceilDiv(attention.keys, kSplitThreads), enough), 1);
  }
  const Dim isSplit = isLess(1, split.parts);
  LaunchPlan plan = costOf(attention);
  plan.items = elementCount(split.blocks());
  plan.scratchBytes =
      isSplit * elementCount(split.queries()) * split.parts * (attention.width + kSumsInRecord) * sizeof(float);
  auto emit = [=](Evaluator& e) {
    const std::vector<Val> point = e.pointOf(e.block(), split.blocks());
    e.at(0, std::span(point).first(point.size() - 2),
         [&] { PartSchedule(e, split, point[point.size() - 2], point.back()).emit(); });
  };
  // Left open, the assembler spills to fit one more block.
  const CudaCode code = {.threads = kSplitThreads,
                         .sharedBytes = split.teamBytes() + kSplitThreads * 4,
                         .residentBlocks = 4,
                         .emit = emit};

  const Shape results = join(split.queries(), Shape{attention.width});
  Stage joining = threadStage("join", results, {}, [=](Evaluator& e) {
    e.forPoint(results, [&] { emitJoin(e, split, e(e.scope().indices(results).back())); });
  });
  joining.sizes = {split.parts};
  return {{"keys", plan, code, {split.parts}}, onlyIf(isSplit, joining)};
}

}  // namespace vmx::compiler::cuda
