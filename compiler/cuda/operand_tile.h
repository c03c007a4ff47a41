#pragma once

#include "compiler/cuda/evaluator.h"
#include "compiler/cuda/matmul.h"

namespace vmx::compiler::cuda {

/// How much of the depth a tile holds.
inline constexpr int kStepBytes = 64;

/// How a tile of one operand of a matmul gets into shared memory, and how it lies there.
struct OperandTile {
  /// 16 bytes that lie together in a buffer, or else are 0. The loop variable at position::kTemporary counts such
  /// vectors along the tile's lines.
  struct Vector {
    int buffer = 0;
    Dim offset;
    Dim inside;
  };

  static OperandTile ofLeft(const MatMul& matmul, int rows, ShapeScope& scope);
  static OperandTile ofRight(const MatMul& matmul, int columns, ShapeScope& scope);

  int elementBytes() const { return bytesOf(dtype); }
  int lanes() const { return kVectorBytes / elementBytes(); }
  int step() const { return kStepBytes / elementBytes(); }
  int lines() const { return isAlongDepth ? size : step(); }
  int lineBytes() const { return isAlongDepth ? kStepBytes : size * elementBytes(); }
  /// The spare bytes put what a warp reads at once into different banks.
  int pitch() const { return lineBytes() + (isAlongDepth ? kVectorBytes : 8 * elementBytes()); }
  int bytes() const { return lines() * pitch(); }

  Expr element = nullptr;
  DType dtype = DType::F32;
  /// The loops of the operand's rows or columns, of which a tile has `size`.
  int position = 0;
  Shape extents;
  int size = 0;
  /// Otherwise a line holds one step of the depth for all the columns.
  bool isAlongDepth = true;
  std::optional<Vector> vector;
};

/// Writes a thread's share of filling the tiles of one block. Past the depth they hold 0, and past the last row or
/// column 0 or a repeat of that.
class TileFiller {
 public:
  TileFiller(Evaluator& e, const MatMul& matmul, const OperandTile& tile, Val first);
  /// Some of the copies may be asynchronous.
  void fill(Val memory, Val firstStep) const;

 private:
  /// One vector of the tile.
  struct Slot {
    Val byte;
    Val step;
    std::vector<Val> point;
    Val isReal;
    /// The part of its source's address that is the same at every step.
    Val source;
    /// For a window, a bit for each tap that lies inside the image.
    Val taps;
  };

  void prepareCopy(const OperandTile::Vector& vector, Slot& slot) const;
  int movingPosition() const { return tile_.isAlongDepth ? position::kTemporary : matmul_.depthPosition(); }
  Val hasStep(Val step) const;
  void atSlot(const Slot& slot, const Evaluator::Body& body) const;

  void copy(const OperandTile::Vector& vector, const Slot& slot, Val to, Val step) const;
  void compute(const Slot& slot, Val to, Val step) const;

  Evaluator& e_;
  const MatMul& matmul_;
  const OperandTile& tile_;
  std::vector<Slot> slots_;
};

/// Fills the right tile of a matmul whose weights are decoded. Their loads are under way during `meanwhile`.
void fillDecoded(Evaluator& e, const MatMul& matmul, const OperandTile& tile, ExprPool& pool, Val memory,
                 Val firstColumn, Val firstStep, const Evaluator::Body& meanwhile);

}  // namespace vmx::compiler::cuda
