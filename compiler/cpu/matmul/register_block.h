#pragma once

#include <functional>

#include "compiler/cpu/evaluator.h"
#include "compiler/cpu/isa/microkernel.h"

namespace vmx::compiler {

inline constexpr int kFewestMatrixRows = 4;

/// Writes `body` for the best microkernel that the processor runs. If that takes an optional feature, it also writes it
/// for those that need fewer, and the kernel chooses. One with halves is passed over unless the caller `canSplitBytes`.
void withMicrokernel(Evaluator& e, const OperandTypes& types, bool canSplitBytes,
                     const std::function<void(const Microkernel&)>& body);

/// The microkernel with a matrix step for these types, which the processor may or may not run. Null if there is none.
const Microkernel* matrixMicrokernelOf(const Isa& isa, const OperandTypes& types);
/// Whether the processor runs that microkernel, and so many tiles over one panel repay zipPanel.
Val paysToZip(Evaluator& e, const OperandTypes& types, Val tiles);
/// Copies a panel of words, perhaps onto itself, with each pair of rows as a matrix step takes it. An odd last row
/// stays as it is.
void zipPanel(Val from, Val to, Val rows, int64_t width);

/// Two neighbouring left words of each row, as a matrix step takes them: a vector for each two rows.
std::vector<Val> zipLeft(int rows, const std::function<Val(int row)>& leftOf);

/// The sums that a microkernel keeps in registers: some rows by some vectors. They start at 0.
class RegisterBlock {
 public:
  RegisterBlock(Code& code, const Microkernel& microkernel, int lanes, int rows, int vectors);

  /// The vectors of a panel from the element `offset` on, as a step takes them.
  std::vector<Val> loadRight(Val panel, Val offset) const;
  /// Adds their products with the left element of each row, whose address `leftOf` gives.
  void step(const std::vector<Val>& right, const std::function<Val(int row)>& leftOf) const;
  /// Whether matrixStep is there, and has enough rows to pay for rearranging the operands.
  bool hasMatrixSteps() const { return microkernel_.matrixStep != nullptr && rows_ >= kFewestMatrixRows; }
  /// Two steps, with the panel's row at `right` and the one `stride` further on. Such steps come before all others, and
  /// endMatrixSteps follows them.
  void matrixStep(const std::vector<Val>& left, Val right, int64_t stride, bool isZipped) const;
  void endMatrixSteps() const;
  /// Writes the sums to rows that are `stride` elements apart, or with `accumulates` adds them to what is there.
  void store(Val first, Val stride, Val accumulates) const;

 private:
  Code& code_;
  const Microkernel& microkernel_;
  int lanes_;
  int rows_;
  int vectors_;
  std::vector<Variable> sums_;
};

}  // namespace vmx::compiler
