#include "compiler/cpu/matmul/quantized_panel.h"

#include "compiler/codegen/conversions.h"
#include "compiler/cpu/matmul/register_block.h"

namespace vmx::compiler {

QuantizedPanel QuantizedPanel::of(Evaluator& e, const MatMulSpec& matmul, int64_t width, Val number) {
  const Panels& form = matmul.panels;
  const Val firstScale = number * e(floorDiv(matmul.depth, form.block) * width);
  return {form, width,
          advance(e.buffer(matmul.packedBuffer), number * e(matmul.depth * (width * form.bits / 8)), Kind::I8),
          advance(e.buffer(form.scaleBuffer), firstScale, memoryKindOf(form.scaleType)),
          form.zeroBuffer < 0 ? Val() : advance(e.buffer(form.zeroBuffer), firstScale, Kind::I8)};
}

Val QuantizedPanel::wordAt(Val block, Val word, Val column) const {
  return advance(codes, (block * (form.block * form.bits / 32) + word) * width + column, Kind::I32);
}

std::vector<Val> QuantizedPanel::codesAt(Val block, Val word, Val column, int lanes) const {
  constexpr int kInEachByte = 0x01010101;
  const Val words = load(wordAt(block, word, column), Kind::I32, lanes);
  if (form.bits == 8) return {words};
  std::vector<Val> halves = {words & (0xF * kInEachByte), shiftRightUnsigned(words, 4) & (0xF * kInEachByte)};
  for (int half = 0; half < 2 && highBits() != 0; ++half) {
    const Val position = (word * 2 + half) * highBits();
    const Val high = load(wordAt(block, (position >> 3) + form.block / 8, column), Kind::I32, lanes);
    const Val shift = convert(position & 7, Kind::I32);
    const Val moved = shiftRightUnsigned(high << max(4 - shift, 0), max(shift - 4, 0));
    halves[half] = halves[half] | (moved & (((1 << highBits()) - 1) * 0x10 * kInEachByte));
  }
  return halves;
}

Val QuantizedPanel::scalesAt(Evaluator& e, Val block, Val column) const {
  const Kind kind = memoryKindOf(form.scaleType);
  Val loaded = load(advance(scales, block * width + column, kind), kind, e.processor().lanes);
  withMicrokernel(e, {DType::F32, form.scaleType, DType::F32}, false, [&](const Microkernel& microkernel) {
    if (microkernel.widen != nullptr) loaded = microkernel.widen(loaded);
  });
  return loaded;
}

Val QuantizedPanel::zerosAt(Val block, Val column, int lanes) const {
  if (form.zeroBuffer < 0) return splat(codes.code().real(1 << (form.bits - 1)), lanes);
  const Val bytes = load(advance(zeros, block * width + column, Kind::I8), Kind::I8, lanes);
  return convert(convert(bytes, Kind::I32, true), Kind::F32);
}

void QuantizedPanel::dequantize(Evaluator& e, const Evaluator::Span& rows, Val floats) const {
  constexpr int64_t kWordsAhead = 1024;
  const int lanes = e.processor().lanes;
  e.code().loop(rows.begin, rows.end, rowsInWord(), [&](Val first) {
    const Val block = divideUnsigned(first, form.block);
    const Val word = divideUnsigned(first, rowsInWord());
    e.code().loop(0, width, lanes, [&](Val column) {
      prefetch(advance(codes, word * width + column + kWordsAhead, Kind::I32), true);
      const Val scale = scalesAt(e, block, column);
      const Val zero = zerosAt(block, column, lanes);
      Val place = advance(floats, (first - rows.begin) * width + column, Kind::F32);
      for (const Val words : codesAt(block, word - block * (form.block / rowsInWord()), column, lanes)) {
        for (int shift = 0; shift < 32; shift += 8, place = advance(place, width, Kind::F32)) {
          store(place, (convert(shiftRightUnsigned(words, shift) & 0xFF, Kind::F32) - zero) * scale);
        }
      }
    });
  });
}

}  // namespace vmx::compiler
