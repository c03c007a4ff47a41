#pragma once

#include "compiler/cpu/evaluator.h"
#include "compiler/cpu/planning.h"

namespace vmx::compiler {

/// One panel of weights that are quantised by blocks along the depth.
struct QuantizedPanel {
  static QuantizedPanel of(Evaluator& e, const MatMulSpec& matmul, int64_t width, Val number);

  /// The address of a block's word.
  Val wordAt(Val block, Val word, Val column) const;
  /// The codes of the first four rows of that word, and below 8 bits then those of its other four, as vectors of words.
  std::vector<Val> codesAt(Val block, Val word, Val column, int lanes) const;
  /// These two give float32.
  Val scalesAt(Evaluator& e, Val block, Val column) const;
  Val zerosAt(Val block, Val column, int lanes) const;
  int64_t rowsInWord() const { return form.bits == 8 ? 4 : 8; }
  /// Those that lie apart from the low four.
  int highBits() const { return form.bits % 4; }

  /// Writes the weights that some rows stand for, as a panel of float32.
  void dequantize(Evaluator& e, const Evaluator::Span& rows, Val floats) const;

  std::vector<Val*> values() { return {&codes, &scales, &zeros}; }

  Panels form;
  int64_t width = 0;
  Val codes;
  Val scales;
  Val zeros;  // none if they are the middle of the codes' range
};

/// For a matmul with such weights that may round its left operand to bytes.
Stage roundedLeftStage(const MatMulSpec& matmul, const StageContext& context);

}  // namespace vmx::compiler
