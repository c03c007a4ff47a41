// Matrix products and determinants.

#include <cmath>

#include "compiler/onnx/operators.h"
#include "compiler/onnx/ops/einsum.h"
#include "compiler/onnx/ops/floats.h"

namespace vmx::compiler {
namespace {

Value gemm(const Node& node) {
  auto operand = [&](size_t number, std::string_view transposed) {
    const Value value = widened(node.input(number, 1));
    if (value.rank() != 2 && (number == 1 || node.opset() < 29)) {
      node.fail({"its input {} has shape {}, but must be a matrix", number, value.shape()});
    }
    return node.flag(transposed) && value.rank() > 1 ? swapLastAxes(value) : value;
  };
  const double alpha = node.real("alpha");
  const double beta = node.hasInput(2) ? node.real("beta") : 0;
  Value y = matmul(operand(0, "transA"), operand(1, "transB"));
  auto isSmallAndWhole = [](double factor) { return factor == std::floor(factor) && std::abs(factor) < 0x1p31; };
  if (!isSmallAndWhole(alpha) || !isSmallAndWhole(beta)) y = asReal(y);
  y = y * alpha;
  if (beta != 0) y = y + expandTo(cast(node.input(2), y.dtype()) * beta, y.shape());
  return cast(y, node.input(0).dtype());
}

/// Gaussian elimination with row pivoting, unrolled: each step leaves a matrix that is smaller by one.
Value determinant(const Node& node) {
  constexpr int kLargestSymbolic = 8;
  constexpr int kLargestStatic = 128;
  Value m = widened(node.input(0, 2));
  node.require(isEqual(m.size(-1), m.size(-2)), {"its input of shape {} is not square", m.shape()});
  const Dim order = m.size(-1);
  const int largest = order.isConstant() ? kLargestStatic : kLargestSymbolic;
  node.require(isAtMost(order, largest), {"a matrix of order {} is not supported; the limit is {}", order, largest});
  int size = order.isConstant() ? static_cast<int>(order.constant()) : node.decide(order, largest + 1);

  const int rows = m.rank() - 2;
  const int columns = rows + 1;
  const Shape batch = slice(m.shape(), 0, rows);
  m = slice(slice(m, rows, 0, size), columns, 0, size);
  Value result = full(node.graph(), {m.dtype(), join(batch, Shape{1, 1})}, 1);
  for (; size > 0; --size) {
    const Value first = abs(slice(m, columns, 0, 1));
    const Value row = iota(node.graph(), {size, 1}, 0);
    const Value isPeak = equal(first, reduce(ScalarOp::Max, first, {rows}, true)) | isNan(first);
    const Value chosen = reduce(ScalarOp::Min, where(isPeak, row, size), {rows}, true);
    const Value pivotRow = sum(where(equal(row, chosen), m, 0), {rows}, true);
    const Value pivot = slice(pivotRow, columns, 0, 1);
    result = result * where(equal(chosen, 0), pivot, -pivot);
    if (size == 1) break;
    const Value rest = slice(where(equal(row, chosen), slice(m, rows, 0, 1), m), rows, 1, size - 1);
    const Value factors = slice(rest, columns, 0, 1) / where(equal(pivot, 0), 1, pivot);
    m = slice(rest - factors * pivotRow, columns, 1, size - 1);
  }
  return cast(reshape(result, batch), node.input(0).dtype());
}

}  // namespace

std::vector<Operator> linearOperators() {
  return {
      {"Det", determinant},
      {"Einsum", einsum},
      {"Gemm", gemm},
      {"MatMul", [](const Node& node) { return matmul(node.input(0), node.input(1)); }},
  };
}

}  // namespace vmx::compiler
