// The rows of the left operand are rounded to bytes, with a scale for each block of the weights' depth. A block's
// products are then summed exactly as integers, and only that sum is scaled. A work item is a run of rows times one
// panel, and the items of a call that share their rows round them once.

#include <bit>
#include <limits>
#include <utility>

#include "compiler/codegen/conversions.h"
#include "compiler/cpu/matmul/panels.h"
#include "compiler/cpu/matmul/quantized_panel.h"
#include "compiler/cpu/matmul/register_block.h"
#include "compiler/cpu/prefetch.h"
#include "compiler/cpu/shared_function.h"
#include "compiler/cpu/tuning.h"

namespace vmx::compiler {
namespace {

constexpr int kRowsAtOnce = 4;
/// Up to this many rows, the time goes into reading the weights.
constexpr int kStreamedRows = 4 * kRowsAtOnce;
constexpr int64_t kBlocksAhead = 8;
constexpr int kLargestLevel = 127;
/// After its bytes, a rounded block has its scale, and its sum times that. For weights without zero points, it has
/// instead what their middle code takes from an integer sum.
constexpr int64_t kNoteBytes = 2 * sizeof(float);

struct RoundedRows {
  Val first;
  Val blocks;
  int64_t block = 0;

  std::vector<Val*> values() { return {&first, &blocks}; }
  Val at(Val row, Val number) const { return advance(first, (row * blocks + number) * (block + kNoteBytes), Kind::I8); }
  Val noteAt(Val row, Val number, int note) const {
    return advance(at(row, number), block + note * sizeof(float), Kind::I8);
  }
};

void roundRow(Code& code, int lanes, const Panels& form, Val floats, const RoundedRows& to, Val row) {
  code.loop(to.blocks, [&](Val number) {
    std::vector<Val> vectors;
    Val largest = code.integer(0, Kind::I32);
    for (int64_t k = 0; k < to.block; k += lanes) {
      vectors.push_back(load(advance(floats, number * to.block + k, Kind::F32), Kind::F32, lanes));
      largest = max(bitcast(abs(vectors.back()), Kind::I32), largest);  // as bits, a NaN is the largest
    }
    const Val peak = bitcast(foldLanes(largest, [](Val a, Val b) { return max(a, b); }), Kind::F32);
    constexpr double kLeastPeak = 1e-36;
    const Val factor = select(peak > kLeastPeak, kLargestLevel / peak, 0);
    Val sum = code.real(0);
    for (size_t k = 0; k < vectors.size(); ++k) {
      const Val level = roundToEven(vectors[k] * factor);
      store(advance(to.at(row, number), k * lanes, Kind::I8), convert(convert(level, Kind::I32), Kind::I8));
      sum = sum + level;
    }
    const Val scale = peak * (1.0 / kLargestLevel);
    store(to.noteAt(row, number, 0), scale);
    sum = foldLanes(sum, std::plus<>());
    store(to.noteAt(row, number, 1),
          form.zeroBuffer < 0 ? convert(sum * -(1 << (form.bits - 1)), Kind::I32) : sum * scale);
  });
}

/// A few rows times one panel, whose codes are the microkernel's left operand because they are the unsigned one.
struct RoundedTile {
  QuantizedPanel panel;
  RoundedRows left;
  Val results;
  Val rows;
  Stream stream;
  Val fetches;  // whether this tile fetches ahead

  std::vector<Val*> values() {
    std::vector<Val*> all = {&results, &rows, &stream.end, &stream.pages, &fetches};
    for (const std::vector<Val*>& part : {panel.values(), left.values()})
      all.insert(all.end(), part.begin(), part.end());
    return all;
  }
};

/// Exact sums of codes times rounded activations. Where the microkernel can, it keeps their latest steps in 16 bits.
class CodeSums {
 public:
  CodeSums(const Microkernel& microkernel, int bits, Val start)
      : microkernel_(microkernel),
        mostSteps_(std::numeric_limits<int16_t>::max() / (2 * kLargestLevel * ((1 << bits) - 1))),
        sums_(start) {}

  void add(Val codes, Val levels) {
    if (microkernel_.shortSums == nullptr) return sums_.set(microkernel_.step(codes, levels, sums_.get()));
    shorts_ = microkernel_.shortSums->step(codes, levels, shorts_);
    if (++steps_ == mostSteps_) settle();
  }

  /// Must follow the steps, in their basic block.
  void settle() {
    if (std::exchange(steps_, 0) > 0) sums_.set(microkernel_.shortSums->addTo(std::exchange(shorts_, {}), sums_.get()));
  }

  Val get() const { return sums_.get(); }

 private:
  const Microkernel& microkernel_;
  int mostSteps_;
  Variable sums_;
  Val shorts_;
  int steps_ = 0;
};

/// Adds one block's share to `rows` by `vectors` of the results, from `column` on.
void addBlock(Evaluator& e, const Microkernel& microkernel, const RoundedTile& tile, Val block, Val column, int rows,
              int vectors) {
  Code& code = e.code();
  const int lanes = e.processor().lanes;
  const QuantizedPanel& panel = tile.panel;
  const RoundedRows& left = tile.left;
  std::vector<CodeSums> sums;
  const bool hasZeros = panel.form.zeroBuffer >= 0;
  // Sums in 16 bits leave no registers for a start, which is then added last.
  const bool startsLate = microkernel.shortSums != nullptr;
  auto startOf = [&](int row, bool isDue) {
    return splat(isDue && !hasZeros ? load(left.noteAt(row, block, 1), Kind::I32) : code.integer(0, Kind::I32), lanes);
  };
  for (int i = 0; i < rows * vectors; ++i)
    sums.emplace_back(microkernel, panel.form.bits, startOf(i / vectors, !startsLate));
  const int64_t words = left.block / panel.rowsInWord();
  const int64_t unrolled = std::min<int64_t>(words, 4);
  auto addWord = [&](Val word, int firstVector, int count) {
    std::vector<std::vector<Val>> codes;
    for (int k = 0; k < count; ++k)
      codes.push_back(panel.codesAt(block, word, column + (firstVector + k) * lanes, lanes));
    for (size_t half = 0; half < codes[0].size(); ++half) {
      for (int row = 0; row < rows; ++row) {
        const Val place = advance(left.at(row, block), word * panel.rowsInWord() + 4 * half, Kind::I8);
        const Val levels = splat(load(place, Kind::I32), lanes);
        for (int k = 0; k < count; ++k) sums[row * vectors + firstVector + k].add(codes[k][half], levels);
      }
    }
  };
  auto addWords = [&](Val firstWord) {
    // Registers hold either a word's levels of all rows or its codes of all vectors.
    const int together = startsLate && rows > 2 ? vectors : 1;
    for (int word = 0; word < unrolled; ++word) {
      for (int vector = 0; vector < vectors; vector += together) addWord(firstWord + word, vector, together);
    }
    for (CodeSums& each : sums) each.settle();
  };
  words == unrolled ? addWords(code.integer(0)) : code.loop(0, words, unrolled, addWords);
  for (int vector = 0; vector < vectors; ++vector) {
    prefetch(advance(panel.scales, (block + kBlocksAhead) * panel.width + column + vector * lanes,
                     memoryKindOf(panel.form.scaleType)),
             false);
    const Val scales = panel.scalesAt(e, block, column + vector * lanes);
    const Val zeros = panel.zerosAt(block, column + vector * lanes, lanes);
    for (int row = 0; row < rows; ++row) {
      auto note = [&](int number) { return splat(load(left.noteAt(row, block, number), Kind::F32), lanes); };
      const Val products = convert(sums[row * vectors + vector].get() + startOf(row, startsLate), Kind::F32) * note(0);
      const Val place = advance(tile.results, column + (row * panel.width + vector * lanes), Kind::F32);
      store(place, fma(hasZeros ? fma(-zeros, note(1), products) : products, scales, load(place, Kind::F32, lanes)));
    }
  }
}

void multiplyRows(Evaluator& e, const Microkernel& microkernel, const RoundedTile& tile) {
  Code& code = e.code();
  const Panels& form = tile.panel.form;
  const int64_t width = tile.panel.width;
  const int lanes = e.processor().lanes;
  const std::string name = fmt::format("blocks_{}_{}x{}_{}{}", microkernel.name, form.block, form.bits,
                                       nameOf(form.scaleType), form.zeroBuffer < 0 ? "" : "_zeros");
  callShared(code, name, std::tuple(tile), [&](const RoundedTile& given) {
    code.loop(0, given.rows * width, lanes,
              [&](Val at) { store(advance(given.results, at, Kind::F32), splat(code.real(0), lanes)); });
    code.choose(given.rows, 1, kRowsAtOnce, [&](int rows) {
      const int room = std::max(microkernel.accumulatorsOn(e.processor()) * 2 / 3 / rows, 1);
      const int vectors = std::min<int>(4, std::bit_floor<unsigned>(room));
      code.loop(given.left.blocks, [&](Val block) {
        code.loop(select(given.fetches, code.integer(form.block * form.bits / 32), 0), [&](Val word) {
          given.stream.fetchAhead(given.panel.wordAt(block, word, 0), width * sizeof(int32_t));
        });
        code.loop(0, width, vectors * lanes,
                  [&](Val column) { addBlock(e, microkernel, given, block, column, rows, vectors); });
      });
    });
  });
}

OperandTypes codeTypesOf(const MatMulSpec& matmul) {
  // The microkernels for 4 bits take up to 7.
  return {matmul.panels.bits < 8 ? DType::U4 : DType::U8, DType::I8, DType::I32};
}

void emitRoundedLeft(Evaluator& e, const MatMulSpec& matmul, Dim rowBlocks, Dim panels) {
  Code& code = e.code();
  const Microkernel& ofFloats = e.processor().isa->baselineFor({});
  const int64_t width = ofFloats.tile.columns;
  const int64_t block = matmul.panels.block;
  const RoundedRows left = {e.scratch(), e(floorDiv(matmul.depth, block)), block};
  const Val results = code.stack(kRowsAtOnce * width * bytesOf(Kind::F32));
  const Stream stream = streamPanels(e, matmul, matmul.depth * (width * matmul.panels.bits / 8), kStreamedRows);
  const EvenShares groupsOf(e(ceilDiv(matmul.rows, kRowsAtOnce)), e(rowBlocks));
  const Variable rounded(code.integer(-1));
  e.forItems({rowBlocks, panels}, [&](std::span<const Val> item) {
    const Share groups = groupsOf[item[0]];
    const Val firstRow = groups.first * kRowsAtOnce;
    const Val rows = min(e(matmul.rows) - firstRow, groups.count * kRowsAtOnce);
    code.loop(select(equal(rounded.get(), item[0]), 0, rows), [&](Val row) {
      const Val offset = e(matmul.leftOffset) + (firstRow + row) * e(matmul.leftStride);
      roundRow(code, e.processor().lanes, matmul.panels, advance(e.buffer(matmul.leftBuffer), offset, Kind::F32), left,
               row);
    });
    rounded.set(item[0]);
    code.loop(0, rows, kRowsAtOnce, [&](Val row) {
      const RoundedTile tile = {.panel = QuantizedPanel::of(e, matmul, width, item[1]),
                                .left = {left.at(row, 0), left.blocks, block},
                                .results = results,
                                .rows = min(rows - row, kRowsAtOnce),
                                .stream = stream,
                                .fetches = equal(row, 0) & (e(matmul.rows) <= kStreamedRows)};
      withMicrokernel(e, codeTypesOf(matmul), false,
                      [&](const Microkernel& microkernel) { multiplyRows(e, microkernel, tile); });
      storeSums(e, matmul, ofFloats, results, {firstRow + row, tile.rows}, item[1]);
    });
  });
}

}  // namespace

Stage roundedLeftStage(const MatMulSpec& matmul, const StageContext& context) {
  const int64_t block = matmul.panels.block;
  const Dim panels = ceilDiv(matmul.columns, context.isa.baselineFor({}).tile.columns);
  const Dim rowBlocks =
      blocksFor({.fewestBlocks = ceilDiv(matmul.rows, tuning::kRoundedRowsInItem),
                 .mostBlocks = select(isLess(kStreamedRows, matmul.rows), floorDiv(matmul.rows, 2 * kRowsAtOnce), 0),
                 .itemsInBlock = panels},
                context.threads());
  const Dim rowBytes = floorDiv(matmul.depth, block) * (block + kNoteBytes);
  return {
      .name = "rounding",
      .plan = {.items = rowBlocks * panels, .scratchBytes = min(matmul.rows, tuning::kRoundedRowsInItem) * rowBytes},
      .code = CpuCode{[=](Evaluator& e) { emitRoundedLeft(e, matmul, rowBlocks, panels); }},
      .sizes = {rowBlocks, context.sizeForMicrokernel(codeTypesOf(matmul)), context.streams()}};
}

}  // namespace vmx::compiler
