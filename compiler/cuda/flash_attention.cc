// A block takes 64 queries of a head, 16 for each warp, and goes through the keys in tiles. Queries, keys and values
// are rounded on their way into shared memory. Scores never leave the registers: as the tensor cores give them, they
// are already laid out as the left operand of the second matmul.

#include "compiler/cuda/attention.h"
#include "compiler/cuda/rewriting.h"
#include "compiler/cuda/tensor_cores.h"
#include "format/cuda_abi.h"

namespace vmx::compiler::cuda {
namespace {

constexpr int kThreads = 128;
constexpr int kQueries = kThreads / kWarp * kFragmentRows;
constexpr int kPair = 2 * kFragmentColumns;
constexpr int kLanes = 4;
constexpr int64_t kWidestHead = 128;

/// Rows of operands in shared memory.
struct Panel {
  int64_t offset = 0;
  int64_t rows = 0;
  int64_t columns = 0;  // a multiple of 16
  int elementBytes = 0;

  /// The spare bytes put eight rows in different banks.
  int64_t pitch() const { return columns * elementBytes + kVectorBytes; }
  int64_t end() const { return offset + rows * pitch(); }
};

struct Layout {
  Panel queries;
  Panel keys;
  Panel values;
};

Layout layoutOf(const AttentionSpec& attention, Precision precision, int keys) {
  const int bytes = operandBytesOf(precision);
  const int64_t depth = roundUp(attention.depth, kPair).constant();
  Layout layout = {{0, kQueries, depth, bytes}};
  layout.keys = {layout.queries.end(), keys, depth, bytes};
  layout.values = {layout.keys.end(), keys, roundUp(attention.width, kPair).constant(), bytes};
  return layout;
}

class FlashSchedule {
 public:
  FlashSchedule(Evaluator& e, const AttentionSpec& attention, Precision precision, const Layout& layout, Val firstQuery)
      : e_(e),
        code_(e.code()),
        a_(attention),
        precision_(precision),
        layout_(layout),
        firstQuery_(firstQuery),
        lane_(e.laneInWarp()),
        softmax_{RunningSoftmax(code_, false), RunningSoftmax(code_, false)} {
    for (int64_t k = 0; k < layout.values.columns / 2; ++k) sums_.emplace_back(code_.real(0));
  }

  void emit() {
    fill(layout_.queries, a_.query, a_.queryPosition(), firstQuery_, a_.queries, a_.depthPosition(), a_.depth);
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
  Val queryOf(int half) const { return firstQuery_ + e_.warp() * kFragmentRows + (lane_ >> 2) + half * 8; }
  Val columnOf(size_t k) const { return (lane_ & 3) * 2 + (k / 4 * kFragmentColumns + k % 2); }

  template <typename Combine>
  Val acrossRow(Val x, const Combine& combine) const {
    for (const int bit : {1, 2}) x = combine(x, shuffleXor(x, bit));
    return x;
  }

  Val placeIn(const Panel& panel, Val row, Val byte) const {
    return advance(e_.shared(), row * panel.pitch() + byte + panel.offset, Kind::I8);
  }

  /// What lies beyond the last row or column becomes 0.
  void fill(const Panel& panel, Expr source, int rowPosition, Val firstRow, Dim rows, int columnPosition, Dim columns) {
    const int64_t across = panel.columns / kLanes;
    const int64_t count = panel.rows * across;
    const int64_t last = columns.constant() - 1;
    auto move = [&](Val number, bool asVector) {
      const Val row = divideUnsigned(number, across);
      const Val column = (number - row * across) * kLanes;
      const Val hasRow = firstRow + row < e_(rows);
      std::array<Val, kLanes> values;
      e_.at(rowPosition, min(firstRow + row, e_(rows) - 1), [&] {
        if (asVector) {
          e_.atLanes({.position = columnPosition, .extent = columns, .lanes = kLanes}, min(column, last + 1 - kLanes),
                     {}, [&] {
                       for (int k = 0; k < kLanes; ++k) values[k] = laneOf(splat(e_(source), kLanes), k);
                     });
          return;
        }
        for (int k = 0; k < kLanes; ++k) e_.at(columnPosition, min(column + k, last), [&] { values[k] = e_(source); });
      });
      for (int k = 0; k < kLanes; ++k) values[k] = select(hasRow & (column + k <= last), values[k], 0);
      return std::pair(placeIn(panel, row, column * panel.elementBytes), vectorOf(operandWords(values, precision_)));
    };
    auto byElements = [&] {
      code_.loop(e_.thread(), count, kThreads, [&](Val number) { std::apply(storeVector, move(number, false)); });
    };
    if (columns.constant() % kLanes != 0) return byElements();
    // Several loads are under way before the first store. A thread beyond the end repeats a load, but not its store.
    const int64_t steps = std::min<int64_t>((count + kThreads - 1) / kThreads, 4);
    auto byVectors = [&] {
      code_.loop(e_.thread(), count, kThreads * steps, [&](Val first) {
        std::vector<std::pair<Val, Val>> moves;
        const bool isEven = count % (kThreads * steps) == 0;
        auto numberAt = [&](int64_t step) { return first + step * kThreads; };
        for (int64_t step = 0; step < steps; ++step) {
          moves.push_back(move(isEven ? numberAt(step) : min(numberAt(step), count - 1), true));
        }
        for (int64_t step = 0; step < steps; ++step) {
          const Val isReal = isEven ? code_.integer(1, Kind::Bool) : numberAt(step) < count;
          code_.when(isReal, [&] { std::apply(storeVector, moves[step]); });
        }
      });
    };
    e_.ifAligned(byVectors, byElements);
  }

  /// `weigh` turns the scores of the tile that starts at a key into weights.
  void forKeyTiles(bool addsValues, const std::function<void(Val, std::vector<Val>&)>& weigh) {
    code_.loop(0, e_(a_.keys), layout_.keys.rows, [&](Val first) {
      e_.inBlock([&] {
        fill(layout_.keys, a_.key, a_.keyPosition(), first, a_.keys, a_.depthPosition(), a_.depth);
        if (addsValues) fill(layout_.values, a_.value, a_.keyPosition(), first, a_.keys, a_.widthPosition(), a_.width);
        syncBlock(code_);
        e_.when(firstQuery_ + e_.warp() * kFragmentRows < e_(a_.queries), [&] {
          std::vector<Val> scores = multiplyKeys();
          forScores(first, scores, kLowest, [&](int, Val product) { return evaluateWith(e_, a_.score, product); });
          weigh(first, scores);
          if (addsValues) addValues(scores);
        });
        syncBlock(code_);
      });
    });
  }

  std::vector<Val> multiplyKeys() {
    std::vector<Sums> products(layout_.keys.rows / kFragmentColumns);
    for (Sums& sums : products) sums.fill(code_.real(0));
    const Val queries = placeIn(layout_.queries, e_.warp() * kFragmentRows + (lane_ & 15), lane_ & 16);
    const Val keys = placeIn(layout_.keys, (lane_ & 7) + ((lane_ & 16) >> 1), (lane_ & 8) * 2);
    for (int64_t byte = 0; byte < layout_.keys.columns * layout_.keys.elementBytes; byte += kFragmentBytes) {
      const LeftFragment left = loadMatrices(advance(queries, byte, Kind::I8));
      for (size_t n = 0; n < products.size(); n += 2) {
        const auto right = loadMatrices(advance(keys, n * kFragmentColumns * layout_.keys.pitch() + byte, Kind::I8));
        products[n] = multiplyAdd(left, {right[0], right[1]}, products[n], precision_);
        products[n + 1] = multiplyAdd(left, {right[2], right[3]}, products[n + 1], precision_);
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
    multiplyInto(std::span(sums_).subspan(column / 2, 4), left, right, precision_);
  }

  void addValues(const std::vector<Val>& weights) {
    const Panel& panel = layout_.values;
    const std::vector<Val> words = operandWords(weights, precision_);
    const bool isWide = precision_ == Precision::Tf32;
    const Val own = isWide ? placeIn(panel, (lane_ & 3) * 2, lane_ & ~3) : placeIn(panel, lane_ & 15, lane_ & 16);
    for (size_t k = 0; k < words.size(); k += 4) {
      const int64_t key = static_cast<int64_t>(k / 4) * kFragmentBytes / panel.elementBytes;
      for (int64_t column = 0; column < panel.columns; column += isWide ? kFragmentColumns : kPair) {
        const Val values = advance(own, key * panel.pitch() + column * panel.elementBytes, Kind::I8);
        if (isWide) {
          // The order along the depth is free, so words t and t + 4 stand for the keys 2t and 2t + 1.
          const RightFragment right = {load(values, Kind::I32),
                                       load(advance(values, panel.pitch(), Kind::I8), Kind::I32)};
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
  Precision precision_;
  Layout layout_;
  Val firstQuery_;
  Val lane_;
  std::array<RunningSoftmax, 2> softmax_;
  std::vector<Variable> sums_;
};

}  // namespace

std::optional<Stage> flashStage(const AttentionSpec& attention, Precision precision) {
  if (!attention.depth.isConstant() || !attention.width.isConstant() || attention.depth == 0 || attention.width == 0 ||
      attention.width.constant() > kWidestHead || attention.depth.constant() > 2 * kWidestHead) {
    return std::nullopt;
  }
  // Wide heads leave fewer registers for scores.
  const int keys = std::max(attention.width.constant(), attention.depth.constant()) > kWidestHead / 2 ? 32 : 64;
  const Layout layout = layoutOf(attention, precision, keys);
  if (layout.values.end() > kMaxCudaSharedBytes) return std::nullopt;
  const Shape blocks = join(attention.batch, Shape{ceilDiv(attention.queries, kQueries)});
  LaunchPlan plan = costOf(attention);
  plan.items = elementCount(blocks);
  auto emit = [=](Evaluator& e) {
    const std::vector<Val> point = e.pointOf(e.block(), blocks);
    e.at(0, point, [&] { FlashSchedule(e, attention, precision, layout, point.back() * kQueries).emit(); });
  };
  return Stage{"flash", plan,
               CudaCode{.threads = kThreads, .sharedBytes = layout.values.end(), .residentBlocks = 1, .emit = emit}};
}

}  // namespace vmx::compiler::cuda
