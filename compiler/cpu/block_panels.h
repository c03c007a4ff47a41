#pragma once

#include "compiler/cpu/evaluator.h"
#include "compiler/kernel/stage.h"

// Products whose weights are quantised by blocks.
namespace vmx::compiler {

/// One panel of such weights.
struct BlockPanel {
  static BlockPanel of(Evaluator& e, const MatMulSpec& product, Val number);

  /// The codes of the first rows of `word`, and with 4 bits then those of its other four, as vectors of words.
  std::vector<Val> codesAt(Val word, Val column, int lanes) const;
  Val scalesAt(Val block, Val column, int lanes) const;
  /// As float32.
  Val zerosAt(Val block, Val column, int lanes) const;
  int64_t rowsInWord() const { return 32 / form.bits; }

  Panels form;
  Val codes;
  Val scales;
  Val zeros;
};

/// Writes the weights that some rows of a panel stand for, as a panel of float32.
void dequantize(Evaluator& e, const BlockPanel& panel, const Evaluator::Span& rows, Val floats);

/// For a product that may round its left operand to bytes.
Stage roundingStage(const MatMulSpec& product, const StageContext& context);

}  // namespace vmx::compiler
