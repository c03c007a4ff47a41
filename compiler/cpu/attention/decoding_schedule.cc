// Attention for one query at a time, as in decoding. Packing the keys and values would cost more than using them, so
// they stream from where they lie, once for all the heads of a work item, which share them.
//
// Where such items are too few to keep threads evenly busy, a long cache is cut into parts. Each has a softmax of its
// own, and a second stage joins them.

#include "compiler/cpu/attention/decoding_schedule.h"

#include <algorithm>
#include <array>
#include <bit>

#include "compiler/codegen/math.h"
#include "compiler/cpu/attention/score_rows.h"
#include "compiler/cpu/matmul/depth_blocks.h"
#include "compiler/cpu/prefetch.h"

namespace vmx::compiler {
namespace {

Shape itemsOf(const AttentionSpec& a, int heads) {
  const Shape batch = heads == 1 ? a.batch : replaced(a.batch, a.queryPosition() - 1, floorDiv(a.batch.back(), heads));
  return join(batch, Shape{a.queries});
}

/// It does not depend on the number of threads, so that results do not.
Dim partsOf(const AttentionSpec& a, int heads) {
  if (a.weight->kind != ExprKind::Result) return 1;  // what is done to the probabilities needs their true values
  const Dim items = elementCount(itemsOf(a, heads));
  const Dim areFew = isLess(items, tuning::kFewDecodingItems);
  const Dim pairs = min(floorDiv(a.keys, select(areFew, 2, 4) * tuning::kKeysInPart), tuning::kMostKeyParts / 2);
  const Dim isUneven = both(areFew, isAtMost(2 * kItemsAhead, a.keys));
  return max(2 * max(select(isLess(items, tuning::kEnoughItems), pairs, 0), isUneven), 1);
}

/// For each query and part, the common memory has the weighted sum of the values, the peak and the total weight.
class PartResults {
 public:
  PartResults(Evaluator& e, const AttentionSpec& attention, Dim parts) : e_(e), a_(attention), parts_(parts) {}

  static Dim strideOf(const AttentionSpec& a) { return roundUp(a.width, kWidestVector) + kWidestVector; }

  /// `query` counts through all heads.
  Val sums(Val query, Val part, Val column) const {
    return advance(e_.commonMemory(), (query * e_(parts_) + part) * e_(strideOf(a_)) + column, Kind::F32);
  }
  Val peak(Val query, Val part) const { return sums(query, part, e_(strideOf(a_)) - 2); }
  Val total(Val query, Val part) const { return sums(query, part, e_(strideOf(a_)) - 1); }

  Val numberOf(std::span<const Val> place) const {
    const Shape extents = join(a_.batch, Shape{a_.queries});
    Val number = place[0];
    for (size_t axis = 1; axis < extents.size(); ++axis) number = number * e_(extents[axis]) + place[axis];
    return number;
  }

 private:
  Evaluator& e_;
  const AttentionSpec& a_;
  Dim parts_;
};

void emitJoin(Evaluator& e, const AttentionSpec& a, Dim parts) {
  Code& code = e.code();
  const int lanes = e.processor().lanes;
  const PartResults results(e, a, parts);
  e.forItems(join(a.batch, Shape{a.queries}), [&](std::span<const Val> place) {
    const Val query = results.numberOf(place);
    auto peakOf = [&](Val part) { return load(results.peak(query, part), Kind::F32); };
    const Variable peak(peakOf(code.integer(0)));
    code.loop(e(parts), [&](Val part) { peak.set(max(peakOf(part), peak.get())); });
    e.at(0, place, [&] {
      e.forLanes({.position = a.widthPosition(), .extent = a.width, .end = e(a.width)}, {a.store.value},
                 [&](Val column) {
                   const Variable sums(splat(code.real(0), lanes));
                   const Variable total(splat(code.real(0), lanes));
                   code.loop(e(parts), [&](Val part) {
                     const Val share = math::expBelowOne(splat(peakOf(part) - peak.get(), lanes));
                     sums.set(fma(share, load(results.sums(query, part, column), Kind::F32, lanes), sums.get()));
                     total.set(fma(share, splat(load(results.total(query, part), Kind::F32), lanes), total.get()));
                   });
                   e.withResult(sums.get() / total.get(), [&] { e.store(a.store); });
                 });
    });
  });
}

Dim queryStride(const AttentionSpec& a) { return roundUp(a.depth, kWidestVector); }

/// Lane i of the result is the sum of the lanes of `vectors[i]`.
Val sumsOfLanes(std::vector<Val> vectors) {
  const int lanes = vectors[0].lanes();
  std::array<std::vector<int>, 2> halves;
  for (int i = 0; i < 2 * lanes; ++i) halves[i % 2].push_back(i);
  while (vectors.size() > 1) {
    for (size_t i = 0; i < vectors.size(); i += 2) {
      vectors[i / 2] =
          pickLanes(vectors[i], vectors[i + 1], halves[0]) + pickLanes(vectors[i], vectors[i + 1], halves[1]);
    }
    vectors.resize(vectors.size() / 2);
  }
  return vectors[0];
}

class DecodingSchedule {
 public:
  DecodingSchedule(Evaluator& e, const AttentionSpec& attention, int heads)
      : e_(e),
        code_(e.code()),
        a_(attention),
        heads_(heads),
        parts_(partsOf(attention, heads)),
        partResults_(e, attention, parts_),
        lanes_(e.processor().lanes),
        depth_{.position = a_.depthPosition(), .extent = a_.depth, .end = e(a_.depth)},
        width_{.position = a_.widthPosition(), .extent = a_.width, .end = e(a_.width)} {}

  void emit() {
    code_.markInnerLoops();
    const Val partKeys = e_(roundUp(ceilDiv(a_.keys, parts_), kItemsAhead));
    e_.forItems(join(itemsOf(a_, heads_), Shape{parts_}), [&](std::span<const Val> item) {
      std::vector<Val> place(item.begin(), item.end() - 1);
      part_ = item.back();
      if (heads_ > 1) firstHead_ = place[place.size() - 2] = place[place.size() - 2] * heads_;
      firstQuery_ = partResults_.numberOf(place);
      e_.at(0, place, [&] {
        // Parts are rounded up, so the last ones may be empty.
        const Val first = part_ * partKeys;
        const Evaluator::Span keys = {a_.keyPosition(), a_.keys, first, max(min(first + partKeys, e_(a_.keys)), first)};
        const Val memory = advance(e_.scratch(), e_(queryStride(a_) * heads_), Kind::F32);
        ScoreRows scores(e_, a_, keys, memory, heads_, [&](const auto& body) { forHeads(body); });
        computeProducts(scores);
        scores.weigh();
        computeResults(scores);
      });
    });
  }

 private:
  void forHeads(const std::function<void(Val)>& body) {
    if (heads_ == 1) return e_.inBlock([&] { body(code_.integer(0)); });
    code_.loop(heads_, [&](Val head) { e_.at(a_.queryPosition() - 1, firstHead_ + head, [&] { body(head); }); });
  }

  Val queryAt(Val head, Val k) { return advance(e_.scratch(), head * e_(queryStride(a_)) + k, Kind::F32); }
  Val vectorOf(Expr element) { return splat(e_.maskedOr(e_(element), 0), lanes_); }
  std::vector<Variable> zeros(int count) {
    std::vector<Variable> sums;
    for (int i = 0; i < count; ++i) sums.emplace_back(splat(code_.real(0), lanes_));
    return sums;
  }

  /// Asks for the part of a later key's row in `element` that `part` covers.
  void fetchAhead(Expr element, const ScoreRows& scores, Val key, const Evaluator::Span& part) {
    forEachNode(element, [&](Expr node) {
      if (node->kind != ExprKind::Load || !node->operands.empty() || !node->uses(a_.keyPosition())) return;
      const int64_t bytes = bytesOf(node->dtype);
      e_.at(a_.keyPosition(), min(itemAhead(key), scores.keys().end - 1), [&] {
        code_.loop(part.begin, part.end, kCacheLineBytes / bytes, [&](Val k) {
          e_.at(part.position, k,
                [&] { prefetch(advance(e_.buffer(node->slot), e_(node->dims[0]) * bytes, Kind::I8), false); });
        });
      });
    });
  }

  void startFetching(Expr element, const ScoreRows& scores, const Evaluator::Span& part) {
    const Val first = scores.keys().begin;
    code_.loop((first & -kItemsAhead) - kItemsAhead, first, 1,
               [&](Val key) { fetchAhead(element, scores, key, part); });
  }

  void computeProducts(const ScoreRows& scores) {
    forHeads([&](Val head) {
      e_.forLanes(depth_, {a_.query}, [&](Val k) { store(queryAt(head, k), vectorOf(a_.query)); });
    });
    const Val partial = code_.stack(int64_t{heads_} * lanes_ * lanes_ * sizeof(float));
    auto partialAt = [&](Val head, Val key) { return advance(partial, (head * lanes_ + key) * lanes_, Kind::F32); };
    startFetching(a_.key, scores, depth_);
    // Their pages are then looked up while the keys are in use.
    startFetching(a_.value, scores, {width_.position, width_.extent, code_.integer(0), width_.end});
    code_.loop(scores.keys().begin, scores.keys().end, lanes_, [&](Val first) {
      code_.loop(min(scores.keys().end - first, lanes_), [&](Val i) {
        fetchAhead(a_.key, scores, first + i, depth_);
        const std::vector<Variable> sums = zeros(heads_);
        e_.at(a_.keyPosition(), first + i, [&] {
          e_.forLanes(depth_, {a_.key}, [&](Val k) {
            const Val key = vectorOf(a_.key);
            for (int head = 0; head < heads_; ++head) {
              sums[head].set(fma(load(queryAt(code_.integer(head), k), Kind::F32, lanes_), key, sums[head].get()));
            }
          });
        });
        for (int head = 0; head < heads_; ++head) store(partialAt(code_.integer(head), i), sums[head].get());
      });
      code_.loop(heads_, [&](Val head) {
        std::vector<Val> vectors;
        for (int i = 0; i < lanes_; ++i) vectors.push_back(load(partialAt(head, i), Kind::F32, lanes_));
        store(scores.at(head, first), sumsOfLanes(vectors));
      });
    });
  }

  void computeResults(const ScoreRows& scores) {
    const int vectors = std::min<int>(8, std::bit_floor<unsigned>(e_.processor().accumulators / heads_));
    const int64_t blockWidth = a_.width.isConstant() ? std::clamp<int64_t>(roundUp(a_.width, lanes_).constant(), lanes_,
                                                                           int64_t{vectors} * lanes_)
                                                     : int64_t{vectors} * lanes_;
    const Val results = code_.stack(2 * heads_ * blockWidth * static_cast<int64_t>(sizeof(float)));
    code_.loop(0, width_.end, blockWidth, [&](Val first) {
      const Evaluator::Span columns = {width_.position, width_.extent, first, min(first + blockWidth, width_.end)};
      sumColumns(scores, columns, static_cast<int>(blockWidth / lanes_), results);
      auto sumsAt = [&](Val head, Val column) {
        return load(advance(results, head * blockWidth + (column - first), Kind::F32), Kind::F32, lanes_);
      };
      if (parts_ == 1) return storeWhole(scores, columns, sumsAt);
      code_.when(
          e_(parts_) > 1, [&] { storePart(scores, columns, sumsAt); }, [&] { storeWhole(scores, columns, sumsAt); });
    });
  }

  using Sums = std::function<Val(Val head, Val column)>;

  void storeWhole(const ScoreRows& scores, const Evaluator::Span& columns, const Sums& sums) {
    forHeads([&](Val head) {
      const Val factor = scores.factor(head);
      e_.forLanes(columns, {a_.store.value},
                  [&](Val column) { e_.withResult(sums(head, column) * factor, [&] { e_.store(a_.store); }); });
    });
  }

  void storePart(const ScoreRows& scores, const Evaluator::Span& columns, const Sums& sums) {
    forHeads([&](Val head) {
      const Val query = firstQuery_ + head * e_(a_.queries);
      code_.loop(columns.begin, columns.end, lanes_,
                 [&](Val column) { store(partResults_.sums(query, part_, column), sums(head, column)); });
      store(partResults_.peak(query, part_), scores.peak(head));
      store(partResults_.total(query, part_), scores.total(head));
    });
  }

  /// `results` has room for the totals of DepthBlocks too.
  void sumColumns(const ScoreRows& scores, const Evaluator::Span& columns, int vectors, Val results) {
    constexpr int64_t kBlockKeys = tuning::kChainLength;
    const Evaluator::Span& keys = scores.keys();
    const int floats = heads_ * vectors * lanes_;
    const DepthBlocks blocks(e_, Kind::F32, ceilDiv(a_.keys, kBlockKeys), floats);
    code_.loop(keys.begin, max(keys.end, keys.begin + 1), kBlockKeys, [&](Val first) {
      const Val block = divideUnsigned(first - keys.begin, kBlockKeys);
      Val place = results;
      for (const Variable& sum : sumKeys(scores, first, min(first + kBlockKeys, keys.end), columns, vectors)) {
        store(place, sum.get() + select(equal(blocks.accumulates(block), 0), 0, load(place, Kind::F32, lanes_)));
        place = advance(place, lanes_, Kind::F32);
      }
      blocks.collect(block, first + kBlockKeys >= keys.end, results, floats);
    });
  }

  std::vector<Variable> sumKeys(const ScoreRows& scores, Val begin, Val end, const Evaluator::Span& columns,
                                int vectors) {
    const bool isWhole = floorMod(a_.width, int64_t{vectors} * lanes_) == 0;
    std::vector<Variable> sums = zeros(heads_ * vectors);
    code_.loop(begin, end, 1, [&](Val key) {
      fetchAhead(a_.value, scores, key, columns);
      e_.at(a_.keyPosition(), key, [&] {
        for (int vector = 0; vector < vectors; ++vector) {
          const Val first = columns.begin + vector * lanes_;
          e_.atLanes(width_, first, isWhole ? Val() : e_.lanesBefore(first, width_.end, lanes_), [&] {
            const Val value = vectorOf(a_.value);
            for (int head = 0; head < heads_; ++head) {
              const Variable& sum = sums[head * vectors + vector];
              sum.set(fma(splat(load(scores.at(code_.integer(head), key), Kind::F32), lanes_), value, sum.get()));
            }
          });
        }
      });
    });
    return sums;
  }

  Evaluator& e_;
  Code& code_;
  const AttentionSpec& a_;
  int heads_;
  Dim parts_;
  PartResults partResults_;
  int lanes_;
  Evaluator::Span depth_;
  Evaluator::Span width_;
  Val firstHead_;
  Val firstQuery_;
  Val part_;
};

}  // namespace

std::vector<Stage> planDecoding(const AttentionSpec& attention, int64_t sharing, Dim isChosen,
                                const StageContext& context) {
  const AttentionSpec& a = attention;
  if (contiguousLoads(a.key, a.depthPosition()) < contiguousLoads(a.key, a.keyPosition()) ||
      contiguousLoads(a.value, a.widthPosition()) < contiguousLoads(a.value, a.keyPosition())) {
    return {};
  }
  const TileShape tile = context.isa.baselineFor({}).tile;
  int heads = tile.rows;
  while (sharing % heads != 0) --heads;
  const Dim items = elementCount(itemsOf(a, heads));
  const Dim streamed = items * a.keys * (a.depth + a.width);
  const Dim parts = partsOf(a, heads);
  const Dim isCut = isChosen * isLess(1, parts);
  const Dim common = isCut * items * heads * parts * PartResults::strideOf(a) * sizeof(float);
  return {{"decoding",
           {.items = items * parts * isChosen,
            .scratchBytes = (queryStride(a) * heads + ScoreRows::floatsFor(a, heads, tile.columns)) * sizeof(float),
            .flops = streamed * heads * 2,
            .bytes = streamed * sizeof(float),
            .commonBytes = common},
           CpuCode{[a, heads](Evaluator& e) { DecodingSchedule(e, a, heads).emit(); }}},
          {"joining",
           {.items = items * heads * isCut, .bytes = common, .commonBytes = common},
           CpuCode{[a, parts](Evaluator& e) { emitJoin(e, a, parts); }}}};
}

}  // namespace vmx::compiler
