#pragma once

#include <functional>
#include <string>
#include <unordered_set>
#include <vector>

#include "compiler/ir/scalar_op.h"
#include "compiler/shape/shape.h"
#include "format/dtype.h"

namespace vmx::compiler {

/// The positions of loop variables in kernels. A kernel's own loops start at 0.
namespace position {
inline constexpr int kReduction = 20;  // and up, one for each reduced axis
inline constexpr int kGathered = 36;   // and up, while a gather's address is worked out
inline constexpr int kTemporary = 52;  // and up, for use within one function
inline constexpr int kResult = 63;     // stands for ExprKind::Result
}  // namespace position

enum class ExprKind : uint8_t {
  Literal,   // `bits`, as the dtype lies in memory
  Size,      // dims[0], as int64 or bool
  Load,      // of buffer `slot`, at dims[0] plus each operand times the following dim
  Apply,     // `op`
  Guard,     // the first operand where dims[0] holds, else the second; the first may be evaluated only there
  Assert,    // (value, ok, shown...), failing with fault number `slot`
  Reduce,    // combines its operand by `op` over loops of extents `dims`, at positions from kReduction on
  Result,    // what the kernel's main computation gives at the current place, such as an element of a matmul
  Remember,  // its operand, which it also keeps in the row buffer at column dims[0]
  Recall,    // the row buffer at column dims[0], as the Reduce that is its operand left it
};

struct ExprNode;
/// How one element is computed from loop variables and buffers, on any target. Interned, so equal ones are identical.
using Expr = const ExprNode*;

struct ExprNode {
  ExprKind kind = ExprKind::Literal;
  DType dtype = DType::None;
  ScalarOp op = ScalarOp::Cast;
  int slot = 0;
  uint64_t bits = 0;
  std::vector<Dim> dims;
  std::vector<Expr> operands;
  /// The loop variables that it depends on.
  IndexSet indices = 0;

  bool uses(int position) const { return (indices & indexBit(position)) != 0; }
  friend bool operator==(const ExprNode&, const ExprNode&) = default;
};

class ExprPool {
 public:
  Expr intern(ExprNode node);

  /// Of float32 or float64.
  Expr number(DType dtype, double value);
  Expr size(Dim value, DType dtype);
  Expr load(int buffer, DType dtype, Dim offset);
  /// For the ops whose result has the dtype of their last operand.
  Expr apply(ScalarOp op, std::vector<Expr> operands);
  Expr cast(Expr x, DType dtype);
  Expr reduce(ScalarOp combine, Shape extents, Expr body);
  Expr result(DType dtype);

  /// Rebuilds `root` from the bottom up. `change` gets each node with its new operands.
  Expr rewrite(Expr root, const std::function<Expr(Expr)>& change);
  /// Rebuilds `root` with every expression of sizes and indices passed through `change`.
  Expr mapDims(Expr root, const std::function<Dim(Dim)>& change);

 private:
  struct Hash {
    size_t operator()(const ExprNode& node) const;
  };

  std::unordered_set<ExprNode, Hash> nodes_;
};

/// Visits each distinct node once, operands first.
void forEachNode(Expr root, const std::function<void(Expr)>& visit);

/// How many of the loads in `root` step through memory one element at a time along a loop variable.
int contiguousLoads(Expr root, int position);

/// One node a line; the last is `root`.
std::string toString(Expr root);

}  // namespace vmx::compiler
