// The rows of the left operand are rounded to bytes, with a scale for each block of the weights' depth. A block's
// products are then summed exactly as integers, and only that sum is scaled. A work item is a run of rows times one
// panel, and the items of a call that share their rows round them once.

#include <bit>

#include "compiler/codegen/conversions.h"
#include "compiler/cpu/block_panels.h"
#include "compiler/cpu/shared_function.h"
#include "compiler/cpu/streaming.h"
#include "compiler/cpu/tile.h"

namespace vmx::compiler {
namespace {

constexpr int kRowsAtOnce = 4;
constexpr int64_t kItemRows = 24 * kRowsAtOnce;
constexpr int64_t kBlocksAhead = 8;
/// After its bytes, a rounded block has its scale, and its sum times that.
constexpr int64_t kNoteBytes = 2 * sizeof(float);

struct RoundedRows {
  Val first;
  Val blocks;
  int64_t block = 0;

  Val at(Val row, Val number) const { return advance(first, (row * blocks + number) * (block + kNoteBytes), Kind::I8); }
  Val noteAt(Val row, Val number, int note) const {
    return advance(at(row, number), block + note * sizeof(float), Kind::I8);
  }
};

void roundRow(Code& code, int lanes, Val floats, const RoundedRows& to, Val row) {
  code.loop(to.blocks, [&](Val number) {
    std::vector<Val> vectors;
    Val largest = code.integer(0, Kind::I32);
    for (int64_t k = 0; k < to.block; k += lanes) {
      vectors.push_back(load(advance(floats, number * to.block + k, Kind::F32), Kind::F32, lanes));
      largest = max(bitcast(abs(vectors.back()), Kind::I32), largest);  // as bits, a NaN is the largest
    }
    const Val peak = bitcast(foldLanes(largest, [](Val a, Val b) { return max(a, b); }), Kind::F32);
    constexpr double kLeastPeak = 1e-36;
    const Val factor = select(peak > kLeastPeak, 127 / peak, 0);
    Val sum = code.real(0);
    for (size_t k = 0; k < vectors.size(); ++k) {
      const Val level = roundToEven(vectors[k] * factor);
      store(advance(to.at(row, number), k * lanes, Kind::I8), convert(convert(level, Kind::I32), Kind::I8));
      sum = sum + level;
    }
    const Val scale = peak * (1.0 / 127);
    store(to.noteAt(row, number, 0), scale);
    store(to.noteAt(row, number, 1), foldLanes(sum, std::plus<>()) * scale);
  });
}

/// Adds one block's share to `rows` by `vectors` of the results.
void addBlock(Factors factors, const BlockPanel& panel, const RoundedRows& left, Val results, Val streamEnd, Val block,
              Val column, int lanes, int rows, int vectors) {
  Code& code = block.code();
  std::vector<Variable> sums;
  for (int i = 0; i < rows * vectors; ++i) sums.emplace_back(splat(code.real(0), lanes));
  const int64_t words = left.block / panel.rowsInWord();
  const int64_t unrolled = std::min<int64_t>(words, 4);
  code.loop(0, words, unrolled, [&](Val firstWord) {
    for (int64_t step = 0; step < unrolled * vectors; ++step) {
      const Val word = firstWord + step / vectors;
      const int vector = static_cast<int>(step % vectors);
      const Val place = column + vector * lanes;
      if (vector == 0 && rows < kRowsAtOnce) {
        const Val codes = advance(panel.codes, (block * words + word) * kPanelWidth + column, Kind::I32);
        fetchAhead(codes, std::max<int64_t>(vectors * lanes * sizeof(int32_t), kCacheLineBytes), streamEnd);
      }
      Val byte = word * panel.rowsInWord();
      for (const Val codes : panel.codesAt(block * words + word, place, lanes)) {
        for (int row = 0; row < rows; ++row) {
          const Val levels = splat(load(advance(left.at(row, block), byte, Kind::I8), Kind::I32), lanes);
          const Variable& sum = sums[row * vectors + vector];
          sum.set(multiplyAdd(factors, codes, levels, sum.get()));
        }
        byte = byte + 4;
      }
    }
  });
  for (int vector = 0; vector < vectors; ++vector) {
    prefetch(advance(panel.scales, (block + kBlocksAhead) * kPanelWidth + column + vector * lanes,
                     memoryKindOf(panel.form.scaleType)),
             false);
    const Val scales = panel.scalesAt(block, column + vector * lanes, lanes);
    const Val zeros = panel.zerosAt(block, column + vector * lanes, lanes);
    for (int row = 0; row < rows; ++row) {
      auto note = [&](int number) { return splat(load(left.noteAt(row, block, number), Kind::F32), lanes); };
      const Val products = convert(bitcast(sums[row * vectors + vector].get(), Kind::I32), Kind::F32) * note(0);
      const Val place = advance(results, column + (row * kPanelWidth + vector * lanes), Kind::F32);
      store(place, fma(fma(-zeros, note(1), products), scales, load(place, Kind::F32, lanes)));
    }
  }
}

void multiplyRows(Evaluator& e, Factors factors, const BlockPanel& panel, const RoundedRows& left, Val results,
                  Val rows, Val streamEnd) {
  Code& code = e.code();
  const Panels& form = panel.form;
  const int lanes = e.target().lanes;
  auto body = [&](std::span<const Val> p) {
    const BlockPanel given = {form, p[0], p[1], p[2]};
    const RoundedRows rounded = {p[3], p[4], form.block};
    code.loop(0, p[6] * kPanelWidth, lanes,
              [&](Val at) { store(advance(p[5], at, Kind::F32), splat(code.real(0), lanes)); });
    code.choose(p[6], 1, kRowsAtOnce, [&](int count) {
      const int room = std::max(accumulatorsFor(factors, e.target()) * 2 / 3 / count, 1);
      const int vectors = std::min<int>(4, std::bit_floor<unsigned>(room));
      code.loop(rounded.blocks, [&](Val block) {
        code.loop(0, kPanelWidth, vectors * lanes, [&](Val column) {
          addBlock(factors, given, rounded, p[5], p[7], block, column, lanes, count, vectors);
        });
      });
    });
  };
  const std::string name = fmt::format("blocks_{}_{}x{}_{}{}", static_cast<int>(factors), form.block, form.bits,
                                       nameOf(form.scaleType), form.zeroBuffer < 0 ? "" : "_zeros");
  callShared(code, name, {panel.codes, panel.scales, panel.zeros, left.first, left.blocks, results, rows, streamEnd},
             body);
}

Shape roundingItemsOf(const MatMulSpec& product) {
  return {ceilDiv(product.rows, kItemRows), ceilDiv(product.columns, kPanelWidth)};
}

void emitRounding(Evaluator& e, const MatMulSpec& product) {
  Code& code = e.code();
  const int64_t block = product.panels.block;
  const RoundedRows left = {e.scratch(), e(floorDiv(product.depth, block)), block};
  const Val results = code.stack(kRowsAtOnce * kPanelWidth * sizeof(float));
  const Val streamEnd =
      streamPanels(e, product, product.depth * (kPanelWidth * product.panels.bits / 8), kRowsAtOnce - 1);
  const Variable rounded(code.integer(-1));
  e.forItems(roundingItemsOf(product), [&](std::span<const Val> item) {
    const Val firstRow = item[0] * kItemRows;
    const Val rows = min(e(product.rows) - firstRow, kItemRows);
    code.loop(select(equal(rounded.get(), item[0]), 0, rows), [&](Val row) {
      const Val offset = e(product.leftOffset) + (firstRow + row) * e(product.leftStride);
      roundRow(code, e.target().lanes, advance(e.buffer(product.leftBuffer), offset, Kind::F32), left, row);
    });
    rounded.set(item[0]);
    code.loop(0, rows, kRowsAtOnce, [&](Val row) {
      const Val count = min(rows - row, kRowsAtOnce);
      withByteFactors(e, product.panels.bits == 4 ? Factors::SmallBytes : Factors::Bytes, [&](Factors factors) {
        multiplyRows(e, factors, BlockPanel::of(e, product, item[1]), {left.at(row, 0), left.blocks, block}, results,
                     count, streamEnd);
      });
      storeTile(e, product, results, firstRow + row, count, item[1]);
    });
  });
}

}  // namespace

Stage roundingStage(const MatMulSpec& product, const StageContext& context) {
  const int64_t block = product.panels.block;
  return {
      .name = "rounding",
      .plan = {.items = elementCount(roundingItemsOf(product)),
               .scratchBytes = min(product.rows, kItemRows) * floorDiv(product.depth, block) * (block + kNoteBytes)},
      .code = CpuCode{[product](Evaluator& e) { emitRounding(e, product); }},
      .sizes = {context.scope.machineSize(MachineSize::DotWidth)}};
}

}  // namespace vmx::compiler
