#pragma once

#include "compiler/cpu/evaluator.h"
#include "compiler/cpu/isa/microkernel.h"
#include "compiler/cpu/prefetch.h"
#include "compiler/cpu/shares.h"

namespace vmx::compiler {

/// Fills a panel of `width` columns with `element`, for the rows and columns of two spans, which must have their ends.
void packPanel(Evaluator& e, Expr element, const Evaluator::Span& rows, const Evaluator::Span& columns, Val panel,
               int64_t width);

/// Like packPanel for float32, which it rounds to bfloat16. A word of the panel has two rows; an odd last one gets
/// zeros.
void packPairs(Evaluator& e, Expr element, const Evaluator::Span& rows, const Evaluator::Span& columns, Val panel,
               int64_t width);

/// The bits of the bfloat16 nearest to `value`, which is 0 in the lanes that the evaluator masks.
Val brainFloatsOf(Evaluator& e, Val value);

/// Passes rows of sums, as wide as the microkernel's panels, through the matmul's epilogue.
void storeSums(Evaluator& e, const MatMulSpec& matmul, const Microkernel& microkernel, Val sums, const Share& rows,
               Val panel);

/// Starts to fetch the panels of the call's work items, if the matmul has at most `fewRows`. Its stage needs
/// StageContext::streams among its sizes.
Stream streamPanels(Evaluator& e, const MatMulSpec& matmul, Dim panelBytes, int64_t fewRows);

/// What the tiles of a matmul multiply. Weights that are quantised by blocks become float32 first.
OperandTypes operandTypesOf(const MatMulSpec& matmul);

}  // namespace vmx::compiler
