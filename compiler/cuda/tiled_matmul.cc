// A block computes a tile of the result, and each of its warps a part of that in registers. Tiles of the operands pass
// through a ring in shared memory, so that the copies of later ones run while an earlier one is multiplied. At the end
// the sums pass through shared memory too, from where neighbouring threads take neighbouring results through the
// epilogue. Where tiles are too few to fill the card, several blocks share the depth, and a second kernel adds their
// sums in order.
//
// In a large tile a warp has 64 x 64 sums, as in CUTLASS: smaller parts would be bound by shared memory.

#include "compiler/codegen/conversions.h"
#include "compiler/cuda/operand_tile.h"
#include "compiler/cuda/rewriting.h"
#include "compiler/cuda/tensor_cores.h"

namespace vmx::compiler::cuda {
namespace {

constexpr int kRing = 3;
constexpr int kWarpsDown = 2;

struct Tiling {
  MatMul matmul;
  OperandTile left;
  OperandTile right;
  ExprPool* pool = nullptr;
  Dim parts = 1;

  int warpsAcross() const { return left.size == right.size ? 2 : 1; }
  int threads() const { return kWarpsDown * warpsAcross() * kWarp; }
  int warpRows() const { return left.size / kWarpsDown; }
  int warpColumns() const { return right.size / warpsAcross(); }
  Kind sumKind() const { return registerKindOf(matmul.sumType()); }
  int sumPitch() const { return right.size + 8; }
  int sharedBytes() const {
    return std::max(kRing * (left.bytes() + right.bytes()), left.size * sumPitch() * bytesOf(sumKind()));
  }
  /// Each thread then has registers for its sums and as many other values.
  int residentBlocks() const { return warpRows() * warpColumns() > 32 * 32 || bytesOf(sumKind()) > 4 ? 2 : 3; }
  Dim steps() const { return ceilDiv(matmul.depth, left.step()); }
  Shape tiles() const {
    return join(matmul.batch,
                Shape{ceilDiv(elementCount(matmul.rows), left.size), ceilDiv(matmul.columns, right.size)});
  }
  /// In the scratch, for the result that the loop variables name.
  Dim partOffset(ShapeScope& scope) const { return flatten(scope.indices(matmul.results()), matmul.results()); }
};

class TileSchedule {
 public:
  TileSchedule(Evaluator& e, const Tiling& tiling, Val part, Val firstRow, Val firstColumn)
      : e_(e),
        code_(e.code()),
        t_(tiling),
        matmul_(tiling.matmul),
        part_(part),
        firstRow_(firstRow),
        firstColumn_(firstColumn),
        lane_(e.laneInWarp()),
        warpRow_(divideUnsigned(e.warp(), tiling.warpsAcross()) * tiling.warpRows()),
        warpColumn_((e.warp() & (tiling.warpsAcross() - 1)) * tiling.warpColumns()),
        across_(tiling.warpColumns() / kFragmentColumns) {
    for (int k = 0; k < tiling.warpRows() * tiling.warpColumns() / kWarp; ++k)
      sums_.emplace_back(code_.integer(0, tiling.sumKind()));
  }

  void emit() {
    const TileFiller left(e_, matmul_, t_.left, firstRow_);
    const TileFiller right(e_, matmul_, t_.right, firstColumn_);
    const Val stepsOfPart = e_(ceilDiv(t_.steps(), t_.parts));
    const Val firstStep = part_ * stepsOfPart;
    const Val steps = convert(min(e_(t_.steps()) - firstStep, stepsOfPart), Kind::I32);
    const int bytes = t_.left.bytes() + t_.right.bytes();
    const Variable place(code_.integer(0, Kind::I32));
    const Variable next(code_.integer(0, Kind::I32));
    code_.loopWhile(
        [&] { return next.get() < steps + (kRing - 1); },
        [&] {
          const Val turn = next.get();
          next.set(turn + 1);
          const Val emptiest = advance(e_.shared(), place.get(), Kind::I8);
          place.set(select(equal(place.get(), (kRing - 1) * bytes), 0, place.get() + bytes));
          awaitCopies(code_, kRing - 2);
          syncBlock(code_);
          const Val forRight = advance(emptiest, t_.left.bytes(), Kind::I8);
          const Val depth = (firstStep + convert(turn, Kind::I64, true)) * t_.left.step();
          e_.when(turn < steps, [&] {
            left.fill(emptiest, depth);
            if (matmul_.decodedRun == 0) right.fill(forRight, depth);
          });
          commitCopies(code_);
          auto work = [&] {
            e_.when((turn >= kRing - 1) & hasResults(), [&] { multiply(advance(e_.shared(), place.get(), Kind::I8)); });
          };
          matmul_.decodedRun == 0 ? work()
                                  : fillDecoded(e_, matmul_, t_.right, *t_.pool, forRight, firstColumn_, depth, work);
        });
    syncBlock(code_);
    e_.when(hasResults(), [&] { shareSums(); });
    syncBlock(code_);
    const int lanes = lanesDividing(matmul_.columns, kVectorBytes / bytesOf(t_.sumKind()));
    if (lanes == 1) return storeResults(1);
    e_.ifAligned([&] { storeResults(lanes); }, [&] { storeResults(1); });
  }

 private:
  Val hasResults() const {
    const Val hasRows = firstRow_ + warpRow_ < e_(elementCount(matmul_.rows));
    return hasRows & (firstColumn_ + warpColumn_ < e_(matmul_.columns));
  }
  // A thread's sums are those of its fragments, row by row.
  Val rowOf(size_t k) const { return warpRow_ + (lane_ >> 2) + (k / (4 * across_) * kFragmentRows + k / 2 % 2 * 8); }
  Val columnOf(size_t k) const { return warpColumn_ + (lane_ & 3) * 2 + (k / 4 % across_ * kFragmentColumns + k % 2); }

  /// `outer` is a row of the left operand or a column of the right one.
  static Val placeIn(const OperandTile& tile, Val memory, Val outer, Val step) {
    if (!tile.isAlongDepth) std::swap(outer, step);
    return advance(memory, outer * tile.pitch() + step * tile.elementBytes(), Kind::I8);
  }

  void multiply(Val left) {
    const Val right = advance(left, t_.left.bytes(), Kind::I8);
    if (!matmul_.operands) return multiplyExactly(left, right);
    const int half = t_.left.lanes();
    for (int step = 0; step < t_.left.step(); step += 2 * half) {
      const std::vector<Val> words =
          matmul_.isRightRounded ? rightWords(right, step) : rounded(rightWords(right, step));
      for (int down = 0; down < t_.warpRows() / kFragmentRows; ++down) {
        const Val row = warpRow_ + (lane_ & 15) + down * kFragmentRows;
        const auto loaded = loadMatrices(placeIn(t_.left, left, row, (lane_ >> 4) * half + step));
        const std::vector<Val> a = rounded({loaded.begin(), loaded.end()});
        for (size_t n = 0; n < across_; ++n) {
          multiplyInto(std::span(sums_).subspan(4 * (across_ * down + n), 4), {a[0], a[1], a[2], a[3]},
                       {words[2 * n], words[2 * n + 1]}, *matmul_.operands);
        }
      }
    }
  }

  std::vector<Val> rounded(std::vector<Val> words) const {
    if (matmul_.operands != Operands::Tf32) return words;
    for (Val& word : words) word = bitcast(word, Kind::F32);
    return operandWords(words, Operands::Tf32);
  }

  /// The warp's right fragments, one after another.
  std::vector<Val> rightWords(Val memory, int step) const {
    const OperandTile& tile = t_.right;
    std::vector<Val> words;
    for (int first = 0; first < t_.warpColumns(); first += 2 * kFragmentColumns) {
      const Val column = warpColumn_ + first;
      std::array<Val, 4> four;
      if (tile.isAlongDepth) {
        four = loadMatrices(
            placeIn(tile, memory, column + (lane_ & 7) + (lane_ >> 4) * 8, ((lane_ >> 3) & 1) * tile.lanes() + step));
      } else if (tile.elementBytes() == 2) {
        four = loadMatrices(placeIn(tile, memory, column + (lane_ >> 4) * 8, (lane_ & 15) + step), true);
      } else {
        for (int k = 0; k < 4; ++k) {
          four[k] = load(placeIn(tile, memory, column + (lane_ >> 2) + k / 2 * 8, (lane_ & 3) + (step + k % 2 * 4)),
                         Kind::I32);
        }
      }
      words.insert(words.end(), four.begin(), four.end());
    }
    return words;
  }

  void multiplyExactly(Val left, Val right) {
    code_.loop(t_.left.step(), [&](Val step) {
      for (size_t k = 0; k < sums_.size(); ++k) {
        const Val a = load(placeIn(t_.left, left, rowOf(k), step), t_.sumKind());
        const Val b = load(placeIn(t_.right, right, columnOf(k), step), t_.sumKind());
        sums_[k].set(isFloat(t_.sumKind()) ? fma(a, b, sums_[k].get()) : a * b + sums_[k].get());
      }
    });
  }

  Val sumAt(Val row, Val column) const { return advance(e_.shared(), row * t_.sumPitch() + column, t_.sumKind()); }

  void shareSums() const {
    for (size_t k = 0; k < sums_.size(); k += 2) {
      storeVector(sumAt(rowOf(k), columnOf(k)), vectorOf(std::array{sums_[k].get(), sums_[k + 1].get()}));
    }
  }

  void storeResults(int lanes) {
    e_.requireMultiple(matmul_.columns, lanes);
    const int across = t_.right.size / lanes;
    const Val column = (e_.thread() & (across - 1)) * lanes;
    const Val rows = min(e_(elementCount(matmul_.rows)) - firstRow_, t_.left.size);
    const Evaluator::Span columns = {.position = matmul_.columnPosition(), .extent = matmul_.columns, .lanes = lanes};
    e_.when(firstColumn_ + column < e_(matmul_.columns), [&] {
      e_.atLanes(columns, firstColumn_ + column, {}, [&] {
        code_.loop(divideUnsigned(e_.thread(), across), rows, e_.threads() / across, [&](Val row) {
          e_.at(matmul_.rowPosition(), e_.pointOf(firstRow_ + row, matmul_.rows),
                [&] { storeSums(loadVector(sumAt(row, column), t_.sumKind(), lanes)); });
        });
      });
    });
  }

  void storeSums(Val sums) {
    auto finish = [&] { e_.withResult(sums, [&] { e_.store(matmul_.store); }); };
    if (t_.parts == 1) return finish();
    code_.when(equal(e_(t_.parts), 1), finish, [&] {
      const Dim part = e_.scope().index(matmul_.depthPosition(), t_.parts);
      e_.at(matmul_.depthPosition(), part_, [&] {
        e_.storeAt(e_.scratch(), part * elementCount(matmul_.results()) + t_.partOffset(e_.scope()), sums);
      });
    });
  }

  Evaluator& e_;
  Code& code_;
  const Tiling& t_;
  const MatMul& matmul_;
  Val part_;
  Val firstRow_;
  Val firstColumn_;
  Val lane_;
  Val warpRow_;
  Val warpColumn_;
  size_t across_;  // fragments
  std::vector<Variable> sums_;
};

Tiling tilingOf(const MatMul& matmul, int rows, int columns, const StageContext& context) {
  return {matmul, OperandTile::ofLeft(matmul, rows, context.scope),
          OperandTile::ofRight(matmul, columns, context.scope), &context.pool};
}

Stage stageOf(std::string name, const Tiling& tiling) {
  const MatMul& matmul = tiling.matmul;
  const Dim results = elementCount(matmul.results());
  const Dim operands = elementCount(matmul.batch) * (elementCount(matmul.rows) + matmul.columns) * matmul.depth;
  const Shape blocks = join(Shape{tiling.parts}, tiling.tiles());
  auto emit = [=](Evaluator& e) {
    const std::vector<Val> block = e.pointOf(e.block(), blocks);
    e.at(0, std::span(block).subspan(1, tiling.matmul.batch.size()), [&] {
      TileSchedule(e, tiling, block[0], block[block.size() - 2] * tiling.left.size, block.back() * tiling.right.size)
          .emit();
    });
  };
  return {std::move(name),
          {.items = elementCount(blocks),
           .scratchBytes = select(isLess(1, tiling.parts), tiling.parts * results * bytesOf(tiling.sumKind()), 0),
           .flops = results * matmul.depth * (matmul.hasBytes() ? 8 : 2),
           .bytes = operands * tiling.left.elementBytes() + results * bytesOf(matmul.store.value->dtype)},
          CudaCode{.threads = tiling.threads(),
                   .sharedBytes = tiling.sharedBytes(),
                   .residentBlocks = tiling.residentBlocks(),
                   .emit = emit},
          {tiling.parts}};
}

Stage joiningStage(const Tiling& tiling) {
  const Shape results = tiling.matmul.results();
  const LaunchPlan cost = {.bytes = (tiling.parts + 1) * elementCount(results) * bytesOf(tiling.sumKind())};
  Stage stage = threadStage("parts", results, cost, [=](Evaluator& e) {
    e.forPoint(results, [&] {
      const Kind kind = tiling.sumKind();
      const Variable sum(e.code().integer(0, kind));
      e.code().loop(e(tiling.parts), [&](Val part) {
        const Val offset = part * e(elementCount(results)) + e.threadInGrid();
        sum.set(sum.get() + load(advance(e.scratch(), offset, kind), kind));
      });
      e.withResult(sum.get(), [&] { e.store(tiling.matmul.store); });
    });
  });
  stage.sizes = {tiling.parts};
  return onlyIf(isLess(1, tiling.parts), stage);
}

}  // namespace

std::vector<Stage> tiledStages(const MatMul& matmul, const StageContext& context) {
  constexpr int kSmall = 64;
  constexpr int kLarge = 128;
  constexpr int64_t kFewestStepsOfPart = 8;
  constexpr int64_t kMostParts = 16;
  Tiling small = tilingOf(matmul, kSmall, kSmall, context);
  const Dim enough = floorDiv(2 * context.processors(), max(elementCount(small.tiles()), 1));
  small.parts = clamp(min(enough, floorDiv(small.steps(), kFewestStepsOfPart)), 1, kMostParts);

  if (bytesOf(small.sumKind()) > 4) return {stageOf("small", small), joiningStage(small)};

  const bool isNarrow = isAtMost(matmul.columns, kSmall) == 1;
  const Tiling large = tilingOf(matmul, kLarge, isNarrow ? kSmall : kLarge, context);
  const Dim fillsCard =
      both(isAtMost(context.processors(), elementCount(large.tiles())), isLess(kSmall, elementCount(matmul.rows)));
  return eitherOf(fillsCard, {stageOf("large", large)}, {stageOf("small", small), joiningStage(small)});
}

}  // namespace vmx::compiler::cuda
