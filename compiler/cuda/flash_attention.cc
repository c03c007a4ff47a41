// FlashAttention-2 (Dao). A block takes 64 queries of a head, 16 for each warp, and goes through the keys in tiles. The
// keys and the values take turns in one place of shared memory: while one is multiplied, the other is on its way.
// Scores never leave the registers: as the tensor cores give them, they are already laid out as the left operand of the
// second matmul. The keys at either end that the mask hides from the whole block are skipped.

#include "compiler/cuda/attention.h"
#include "compiler/cuda/head_tile.h"
#include "compiler/cuda/rewriting.h"
#include "compiler/cuda/team.h"
#include "compiler/kernel/attention_traits.h"
#include "format/cuda_abi.h"

namespace vmx::compiler::cuda {
namespace {

constexpr int kThreads = 128;
constexpr Teams kWholeBlock = {kThreads, kThreads};
constexpr int kQueries = kThreads / kWarp * kFragmentRows;
constexpr int kPair = 2 * kFragmentColumns;
constexpr int64_t kWidestHead = 256;

struct Layout {
  HeadTile queries;
  HeadTile keys;
  HeadTile values;

  int64_t bytes() const { return keys.stagingOffset + std::max(keys.stagedBytes(), values.stagedBytes()); }
};

Layout layoutOf(const AttentionSpec& a, Operands operands, int keysInTile, ShapeScope& scope) {
  constexpr int64_t kBytesForTeam = 128;
  const HeadTile::Axis key = {a.keyPosition(), a.keys};
  const HeadTile::Axis depth = {a.depthPosition(), a.depth};
  Layout layout = {{a.query, {a.queryPosition(), a.queries}, depth, operands, kQueries, kBytesForTeam}};
  layout.keys = {a.key, key, depth, operands, keysInTile, layout.queries.end()};
  layout.values = {a.value, key, {a.widthPosition(), a.width}, operands, keysInTile, layout.queries.end()};
  for (HeadTile* tile : {&layout.keys, &layout.values}) {
    tile->staged = HeadTile::stagedOf(tile->element, tile->row, tile->column, scope);
    tile->stagingOffset = std::max(layout.keys.end(), layout.values.end());
  }
  return layout;
}

class FlashSchedule {
 public:
  FlashSchedule(Evaluator& e, const AttentionSpec& attention, const Layout& layout, Val firstQuery)
      : e_(e),
        code_(e.code()),
        a_(attention),
        operands_(layout.keys.operands),
        layout_(layout),
        firstQuery_(firstQuery),
        lane_(e.laneInWarp()),
        begin_(code_.integer(0)),
        end_(e(attention.keys)),
        softmax_{RunningSoftmax(code_, false), RunningSoftmax(code_, false)} {
    for (int64_t k = 0; k < layout.values.columns() / 2; ++k) sums_.emplace_back(code_.real(0));
  }

  void emit() {
    layout_.queries.fill(e_, firstQuery_);
    if (canSkipHiddenKeys(a_)) narrowToVisibleKeys();
    const bool hasTwoPasses = weightsOf(a_) == Weights::Other;
    forKeyTiles(!hasTwoPasses, [&](Val, std::vector<Val>& scores) { advanceSoftmax(scores); });
    std::array<Val, 2> totals;
    for (int half = 0; half < 2; ++half) totals[half] = acrossRow(softmax_[half].total(), std::plus<>());
    if (hasTwoPasses) {
      forKeyTiles(true, [&](Val first, std::vector<Val>& scores) {
        forScores(first, scores, 0, [&](int half, Val score) {
          return evaluateWith(e_, a_.weight, softmax_[half].exponentialOf(score) * (1 / totals[half]));
        });
      });
    }
    storeResults(totals);
  }

 private:
  // A thread's scores and sums are lists of Sums: element k is in the upper or lower half of the warp's rows.
  static int halfOf(size_t k) { return static_cast<int>(k / 2 % 2); }
  Val queryOf(int half) const { return firstQueryOfWarp() + (lane_ >> 2) + half * 8; }
  Val columnOf(size_t k) const { return (lane_ & 3) * 2 + (k / 4 * kFragmentColumns + k % 2); }

  template <typename Combine>
  Val acrossRow(Val x, const Combine& combine) const {
    for (const int bit : {1, 2}) x = combine(x, shuffleXor(x, bit));
    return x;
  }

  Val firstQueryOfWarp() const { return firstQuery_ + e_.warp() * kFragmentRows; }

  /// A bit for each of the warp's queries that sees any of 32 keys.
  Val queriesSeeing(Val firstKey) {
    Val bits = code_.integer(0, Kind::I32);
    const Val key = min(firstKey + lane_, e_(a_.keys) - 1);
    for (int row = 0; row < kFragmentRows; ++row) {
      e_.at(a_.queryPosition(), std::array{min(firstQueryOfWarp() + row, e_(a_.queries) - 1), key}, [&] {
        bits = bits | (convert(~(evaluateWith(e_, a_.score, code_.real(0)) < kHiddenScore), Kind::I32) << row);
      });
    }
    return Team(e_, {kThreads, kWarp}).total(bits, ScalarOp::Or, DType::I32);
  }

  /// Each warp searches from the last key down until all its queries have seen one, and then from the first key up.
  void narrowToVisibleKeys() {
    constexpr int kAllQueries = (1 << kFragmentRows) - 1;
    const Variable first(code_.integer(0));
    const Variable end(e_(a_.keys));
    code_.when(e_(a_.keys) > layout_.keys.rows, [&] {
      const Variable seeing(code_.integer(0, Kind::I32));
      const Variable key((e_(a_.keys) - 1) & -kWarp);
      code_.loopWhile([&] { return (key.get() >= 0) & ~equal(seeing.get(), kAllQueries); },
                      [&] {
                        seeing.set(seeing.get() | queriesSeeing(key.get()));
                        end.set(select(equal(seeing.get(), 0), key.get(), end.get()));
                        key.set(key.get() - kWarp);
                      });
      // A query from which all is hidden still has a softmax, over all keys.
      code_.when(
          equal(seeing.get(), kAllQueries),
          [&] {
            code_.loopWhile([&] { return equal(queriesSeeing(first.get()), 0); },
                            [&] { first.set(first.get() + kWarp); });
          },
          [&] { end.set(e_(a_.keys)); });
    });
    const Team block(e_, kWholeBlock);
    begin_ = block.total(first.get(), ScalarOp::Min, DType::I64);
    end_ = block.total(end.get(), ScalarOp::Max, DType::I64);
  }

  /// `weigh` turns the scores of the tile that starts at a key into weights.
  void forKeyTiles(bool addsValues, const std::function<void(Val, std::vector<Val>&)>& weigh) {
    const int64_t step = layout_.keys.rows;
    auto fetchKeys = [&](Val first) { e_.when(first < end_, [&] { layout_.keys.fetch(e_, first); }); };
    auto replaceTile = [&](const HeadTile& tile, Val first, const Evaluator::Body& fetchNext) {
      syncBlock(code_);
      tile.fill(e_, first);
      fetchNext();
      syncBlock(code_);
    };
    const Val hasQueries = firstQueryOfWarp() < e_(a_.queries);
    fetchKeys(begin_);
    code_.loop(begin_, end_, step, [&](Val first) {
      e_.inBlock([&] {
        replaceTile(layout_.keys, first,
                    [&] { addsValues ? layout_.values.fetch(e_, first) : fetchKeys(first + step); });
        std::vector<Variable> weights;
        for (int64_t k = 0; k < step * operandBytesOf(operands_) / 8; ++k)
          weights.emplace_back(code_.integer(0, Kind::I32));
        e_.when(hasQueries, [&] {
          std::vector<Val> scores = multiplyKeys();
          forScores(first, scores, kLowest, [&](int, Val product) { return evaluateWith(e_, a_.score, product); });
          weigh(first, scores);
          const std::vector<Val> words = operandWords(scores, operands_);
          for (size_t k = 0; k < words.size(); ++k) weights[k].set(words[k]);
        });
        if (!addsValues) return;
        replaceTile(layout_.values, first, [&] { fetchKeys(first + step); });
        e_.when(hasQueries, [&] { addValues(weights); });
      });
    });
  }

  std::vector<Val> multiplyKeys() {
    std::vector<Sums> products(layout_.keys.rows / kFragmentColumns);
    for (Sums& sums : products) sums.fill(code_.real(0));
    const Val queries = layout_.queries.at(e_, e_.warp() * kFragmentRows + (lane_ & 15), lane_ & 16);
    const Val keys = layout_.keys.at(e_, (lane_ & 7) + ((lane_ & 16) >> 1), (lane_ & 8) * 2);
    for (int64_t byte = 0; byte < layout_.keys.columns() * operandBytesOf(operands_); byte += kFragmentBytes) {
      const LeftFragment left = loadMatrices(advance(queries, byte, Kind::I8));
      for (size_t n = 0; n < products.size(); n += 2) {
        const auto right = loadMatrices(advance(keys, n * kFragmentColumns * layout_.keys.pitch() + byte, Kind::I8));
        products[n] = multiplyAdd(left, {right[0], right[1]}, products[n], operands_);
        products[n + 1] = multiplyAdd(left, {right[2], right[3]}, products[n + 1], operands_);
      }
    }
    std::vector<Val> scores;
    for (const Sums& sums : products) scores.insert(scores.end(), sums.begin(), sums.end());
    return scores;
  }

  /// Passes each score through `change`, with its query and key bound. Beyond the last key it becomes `beyond`.
  void forScores(Val firstKey, std::vector<Val>& scores, double beyond, const std::function<Val(int, Val)>& change) {
    const Val lastKey = e_(a_.keys) - 1;
    for (size_t k = 0; k < scores.size(); ++k) {
      const Val key = firstKey + columnOf(k);
      const Val query = min(queryOf(halfOf(k)), e_(a_.queries) - 1);
      e_.at(a_.queryPosition(), std::array{query, min(key, lastKey)},
            [&] { scores[k] = change(halfOf(k), scores[k]); });
      scores[k] = select(key <= lastKey, scores[k], beyond);
    }
  }

  void advanceSoftmax(std::vector<Val>& scores) {
    auto larger = [](Val a, Val b) { return max(a, b); };  // a NaN spoils its row through the total anyway
    std::array<Val, 2> peaks = {code_.real(kLowest), code_.real(kLowest)};
    for (size_t k = 0; k < scores.size(); ++k) peaks[halfOf(k)] = larger(scores[k], peaks[halfOf(k)]);
    std::array<Val, 2> factors;
    for (int half = 0; half < 2; ++half) factors[half] = softmax_[half].raiseTo(acrossRow(peaks[half], larger));
    for (size_t k = 0; k < scores.size(); ++k) {
      scores[k] = softmax_[halfOf(k)].exponentialOf(scores[k]);
      softmax_[halfOf(k)].add(scores[k]);
    }
    if (weightsOf(a_) == Weights::Other) return;
    for (size_t k = 0; k < sums_.size(); ++k) sums_[k].set(sums_[k].get() * factors[halfOf(k)]);
  }

  void accumulate(int64_t column, const LeftFragment& left, const RightFragment& right) {
    multiplyInto(std::span(sums_).subspan(column / 2, 4), left, right, operands_);
  }

  void addValues(const std::vector<Variable>& weights) {
    const HeadTile& tile = layout_.values;
    std::vector<Val> words;
    for (const Variable& weight : weights) words.push_back(weight.get());
    const int bytes = operandBytesOf(operands_);
    const bool isWide = operands_ == Operands::Tf32;
    const Val own = isWide ? tile.at(e_, (lane_ & 3) * 2, lane_ & ~3) : tile.at(e_, lane_ & 15, lane_ & 16);
    for (size_t k = 0; k < words.size(); k += 4) {
      const int64_t key = static_cast<int64_t>(k / 4) * kFragmentBytes / bytes;
      for (int64_t column = 0; column < tile.columns(); column += isWide ? kFragmentColumns : kPair) {
        const Val values = advance(own, key * tile.pitch() + column * bytes, Kind::I8);
        if (isWide) {
          // The order along the depth is free, so words t and t + 4 stand for the keys 2t and 2t + 1.
          const RightFragment right = {load(values, Kind::I32),
                                       load(advance(values, tile.pitch(), Kind::I8), Kind::I32)};
          accumulate(column, {words[k], words[k + 2], words[k + 1], words[k + 3]}, right);
          continue;
        }
        const LeftFragment left = {words[k], words[k + 1], words[k + 2], words[k + 3]};
        const auto right = loadMatrices(values, true);
        accumulate(column, left, {right[0], right[1]});
        accumulate(column + kFragmentColumns, left, {right[2], right[3]});
      }
    }
  }

  void storeResults(const std::array<Val, 2>& totals) {
    auto storeBy = [&](int lanes) {
      for (size_t k = 0; k < sums_.size(); k += lanes) {
        const Val query = queryOf(halfOf(k));
        const Val column = columnOf(k);
        const Val hasQuery = query < e_(a_.queries);
        std::vector<Val> sums;
        for (int lane = 0; lane < lanes; ++lane) sums.push_back(sums_[k + lane].get());
        const Val result = normalized(e_, a_, vectorOf(sums), totals[halfOf(k)]);
        e_.when(hasQuery & (column < e_(a_.width)), [&] {
          e_.at(a_.queryPosition(), query, [&] {
            e_.atLanes({.position = a_.widthPosition(), .extent = a_.width, .lanes = lanes}, column, {},
                       [&] { e_.withResult(result, [&] { e_.store(a_.store); }); });
          });
        });
      }
    };
    if (lanesDividing(a_.width, 2) == 1) return storeBy(1);
    e_.ifAligned([&] { storeBy(2); }, [&] { storeBy(1); });
  }

  Evaluator& e_;
  Code& code_;
  const AttentionSpec& a_;
  Operands operands_;
  Layout layout_;
  Val firstQuery_;
  Val lane_;
  Val begin_;  // of the keys that the block goes through
  Val end_;
  std::array<RunningSoftmax, 2> softmax_;
  std::vector<Variable> sums_;
};

}  // namespace

std::string obstacleToFlash(const AttentionSpec& attention, Precision precision) {
  if (precision == Precision::Fp32) return "tensor cores, which the precision fp32 rules out";
  auto fits = [](Dim size) { return size.isConstant() && size.constant() > 0 && size.constant() <= kWidestHead; };
  return fits(attention.depth) && fits(attention.width) ? ""
                                                        : fmt::format("heads of a fixed size, up to {}", kWidestHead);
}

Stage flashStage(const AttentionSpec& attention, Operands operands, ShapeScope& scope) {
  // Wide heads leave fewer registers for scores, and less shared memory for keys.
  Layout layout = layoutOf(attention, operands, max(attention.width, attention.depth).constant() > 64 ? 32 : 64, scope);
  if (layout.bytes() > kMaxCudaSharedBytes) layout = layoutOf(attention, operands, kPair, scope);
  const Shape blocks = join(attention.batch, Shape{ceilDiv(attention.queries, kQueries)});
  LaunchPlan plan = costOf(attention);
  plan.items = elementCount(blocks);
  auto emit = [=](Evaluator& e) {
    const std::vector<Val> point = e.pointOf(e.block(), blocks);
    // Under a causal mask the last queries have the most work, so they start first.
    e.at(0, point,
         [&] { FlashSchedule(e, attention, layout, (e(blocks.back()) - 1 - point.back()) * kQueries).emit(); });
  };
  return {"flash", plan,
          CudaCode{.threads = kThreads, .sharedBytes = layout.bytes(), .residentBlocks = 2, .emit = emit}};
}

}  // namespace vmx::compiler::cuda
