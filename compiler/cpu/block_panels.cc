#include "compiler/cpu/block_panels.h"

#include "compiler/codegen/conversions.h"
#include "compiler/cpu/tile.h"

namespace vmx::compiler {

BlockPanel BlockPanel::of(Evaluator& e, const MatMulSpec& product, Val number) {
  const Panels& form = product.panels;
  const Val firstScale = number * e(floorDiv(product.depth, form.block) * kPanelWidth);
  return {form,
          advance(e.buffer(product.packedBuffer), number * e(product.depth * (kPanelWidth * form.bits / 8)), Kind::I8),
          advance(e.buffer(form.scaleBuffer), firstScale, memoryKindOf(form.scaleType)),
          form.zeroBuffer < 0 ? e.scratch() : advance(e.buffer(form.zeroBuffer), firstScale, Kind::I8)};
}

std::vector<Val> BlockPanel::codesAt(Val word, Val column, int lanes) const {
  const Val words = load(advance(codes, word * kPanelWidth + column, Kind::I32), Kind::I32, lanes);
  if (form.bits == 8) return {words};
  return {words & 0x0F0F0F0F, shiftRightUnsigned(words, 4) & 0x0F0F0F0F};
}

Val BlockPanel::scalesAt(Val block, Val column, int lanes) const {
  return loadFactors(factorsOf(form.scaleType), scales, block * kPanelWidth + column, lanes);
}

Val BlockPanel::zerosAt(Val block, Val column, int lanes) const {
  if (form.zeroBuffer < 0) return splat(codes.code().real(1 << (form.bits - 1)), lanes);
  const Val bytes = load(advance(zeros, block * kPanelWidth + column, Kind::I8), Kind::I8, lanes);
  return convert(convert(bytes, Kind::I32, true), Kind::F32);
}

void dequantize(Evaluator& e, const BlockPanel& panel, const Evaluator::Span& rows, Val floats) {
  constexpr int64_t kWordsAhead = 1024;
  const int lanes = e.target().lanes;
  e.code().loop(rows.begin, rows.end, panel.rowsInWord(), [&](Val first) {
    const Val block = divideUnsigned(first, panel.form.block);
    const Val word = divideUnsigned(first, panel.rowsInWord());
    e.code().loop(0, kPanelWidth, lanes, [&](Val column) {
      prefetch(advance(panel.codes, word * kPanelWidth + column + kWordsAhead, Kind::I32), true);
      const Val scales = panel.scalesAt(block, column, lanes);
      const Val zeros = panel.zerosAt(block, column, lanes);
      Val place = advance(floats, (first - rows.begin) * kPanelWidth + column, Kind::F32);
      for (const Val codes : panel.codesAt(word, column, lanes)) {
        for (int shift = 0; shift < 32; shift += 8, place = advance(place, kPanelWidth, Kind::F32)) {
          store(place, (convert(shiftRightUnsigned(codes, shift) & 0xFF, Kind::F32) - zeros) * scales);
        }
      }
    });
  });
}

}  // namespace vmx::compiler
