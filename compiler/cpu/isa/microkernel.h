#pragma once

#include <algorithm>
#include <span>
#include <string_view>

#include "compiler/codegen/conversions.h"
#include "compiler/cpu/isa/processor.h"

namespace vmx::compiler {

struct OperandTypes {
  DType left = DType::F32;
  DType right = DType::F32;
  DType sum = DType::F32;
  friend bool operator==(const OperandTypes&, const OperandTypes&) = default;
};

inline constexpr OperandTypes kHalves = {DType::F32, DType::F16, DType::F32};
inline constexpr OperandTypes kBrainFloats = {DType::F32, DType::BF16, DType::F32};
inline constexpr OperandTypes kBrainPairs = {DType::BF16, DType::BF16, DType::F32};
inline constexpr OperandTypes kShorts = {DType::I16, DType::I16, DType::I32};
inline constexpr OperandTypes kBytes = {DType::U8, DType::I8, DType::I32};
inline constexpr OperandTypes kNibbles = {DType::U4, DType::I8, DType::I32};

/// For two operands of one dtype. The bytes on the right are always signed.
inline OperandTypes operandTypesFor(DType dtype) {
  if (dtype == DType::U8 || dtype == DType::I8) return {dtype, DType::I8, DType::I32};
  return {dtype, dtype, dtype == DType::I16 ? DType::I32 : dtype == DType::BF16 ? DType::F32 : dtype};
}

/// The sums that one call of a microkernel makes. A panel of the right operand has `columns` columns.
struct TileShape {
  int rows = 0;
  int64_t columns = 0;
  friend bool operator==(const TileShape&, const TileShape&) = default;
};

/// A step in two parts, so that several steps can share the second while their sums fit 16 bits.
struct ShortSums {
  /// Adds two products to each int16 of `shorts`, which may be absent.
  Val (*step)(Val left, Val right, Val shorts) = nullptr;
  Val (*addTo)(Val shorts, Val sums) = nullptr;
};

/// One way to multiply operands of some types. Its step multiplies an element of each row of the left operand by
/// vectors from a row of the panel. The loops around that step are the same for all microkernels.
struct Microkernel {
  std::string_view name;
  OperandTypes types;
  /// The same in all rows for these types, since one plan and one copy of the weights serve all processors.
  TileShape tile;
  /// The elements along the depth that lie side by side and go into one step. Above 1 they make a word of 32 bits, and
  /// depths and strides count such words.
  int depthGroup = 1;
  Features needs = 0;
  /// Turns a vector as it lies in the panel into what `step` takes. Null if that is the same.
  Val (*widen)(Val right) = nullptr;
  Val (*step)(Val left, Val right, Val sums) = nullptr;
  /// Whether the step needs so many registers that a third of the accumulators must go.
  bool needsTemporaries = false;
  /// If not empty, the step saturates unless neighbouring left bytes add up to at most 256. These two microkernels then
  /// take the even and the odd bytes; see matmul/byte_passes.h.
  std::span<const Microkernel> halves;
  /// If not null, a faster way to take two steps for two rows and two columns. Each operand has the two words of its
  /// first row or column and then those of its second, and the sums lie row by row.
  Val (*matrixStep)(Val left, Val right, Val sums) = nullptr;
  const ShortSums* shortSums = nullptr;

  /// Whether it sums in short chains. Integers are exact, and rounded operands cause far more error than a long chain.
  bool needsChains() const { return depthGroup == 1 && isFloat(types.sum); }
  Kind leftKind() const { return depthGroup > 1 ? Kind::I32 : memoryKindOf(types.left); }
  Kind rightKind() const { return depthGroup > 1 ? Kind::I32 : memoryKindOf(types.right); }
  Kind sumKind() const { return registerKindOf(types.sum); }
  int64_t panelRowBytes() const { return tile.columns * bytesOf(rightKind()); }

  int lanesOn(const Processor& processor) const { return processor.lanes * 4 / bytesOf(sumKind()); }
  int accumulatorsOn(const Processor& processor) const {
    return processor.accumulators * (needsTemporaries ? 2 : 3) / 3;
  }
  /// Whether a tile has more sums than the registers, and so goes over its panel in several register blocks.
  bool splitsTileOn(const Processor& processor) const {
    return processor.accumulators * lanesOn(processor) < tile.rows * tile.columns;
  }
};

/// An instruction set's table of microkernels. Among the rows for the same types, the best comes first.
struct Isa {
  std::span<const Microkernel> microkernels;
  // For LLVM. Without a `cpu`, the processor's name is taken.
  std::string_view triple;
  std::string_view cpu;
  std::string_view tuning;
  /// LLVM's scheduler pairs Arm's loads, for which a full register block has no room. The cores reorder by themselves.
  bool keepsInstructionOrder = false;
  /// The bytes that its instructions take on the left.
  DType leftBytes = DType::U8;
  /// Else link/partial_vectors.h stands in.
  bool hasMaskedLoads = true;

  bool serves(const OperandTypes& types) const {
    return std::ranges::count(microkernels, types, &Microkernel::types) != 0;
  }
  /// The rows for these types, and then the generic one if there is that.
  std::vector<const Microkernel*> rowsFor(const OperandTypes& types) const;
  /// The one that every processor runs. Plans take their tile and packing from it.
  const Microkernel& baselineFor(const OperandTypes& types) const { return *rowsFor(types).back(); }
};

}  // namespace vmx::compiler
