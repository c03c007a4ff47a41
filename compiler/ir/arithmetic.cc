#include "compiler/ir/arithmetic.h"

#include <algorithm>
#include <numeric>

#include "compiler/ir/constants.h"
#include "compiler/ir/views.h"
#include "format/kernel_abi.h"

namespace vmx::compiler {
namespace {

Shape broadcastAll(std::vector<Value>& operands) {
  Shape shape;
  for (const Value operand : operands) shape = broadcastShapes(operand.graph(), shape, operand.shape());
  for (Value& operand : operands) operand = broadcastTo(operand, shape);
  return shape;
}

void requireSameDType(Value a, Value b) {
  if (a.dtype() != b.dtype()) a.graph().fail({"its operands are {} and {}", nameOf(a.dtype()), nameOf(b.dtype())});
}

Value requireFloat(Value x) {
  if (!isFloat(x.dtype())) x.graph().fail({"its operand must be of a float type, not {}", nameOf(x.dtype())});
  return x;
}

/// [batch..., m, k] by [batch..., k, n].
Value batchedMatMul(Value a, Value b) {
  const Shape shape = replaced(a.shape(), a.rank() - 1, b.size(-1));
  const DType wide = isFloat(a.dtype()) || bitsOf(a.dtype()) >= 32 ? accumulatorOf(a.dtype()) : DType::I32;
  // ONNX Runtime turns this into a MatMulNBits of accuracy level 4.
  const auto* encoded = b.madeBy<op::Dequantize>();
  const bool mayRoundLeft = encoded != nullptr && encoded->block != 0 && bitsOf(b.operand(0).dtype()) == 4;
  return cast(a.graph().add(op::MatMul{.mayRoundLeft = mayRoundLeft}, {cast(a, wide), cast(b, wide)}, {wide, shape}),
              a.dtype());
}

/// Applies a composite to rows, in a dtype that it takes.
Value alongRows(Attributes composite, Value x) {
  const Value wide = cast(requireFloat(x), accumulatorOf(x.dtype()));
  return cast(x.graph().add(std::move(composite), {wide}, wide.type()), x.dtype());
}

}  // namespace

Value map(ScalarOp op, std::vector<Value> operands) {
  const Value last = operands.back();
  const bool selects = op == ScalarOp::Select;
  if (selects && operands[0].dtype() != DType::Bool) {
    last.graph().fail({"its condition must be bool, not {}", nameOf(operands[0].dtype())});
  }
  requireSameDType(operands[selects ? 1 : 0], last);
  Shape shape = broadcastAll(operands);
  return last.graph().add(op::Map{op}, std::move(operands),
                          {isComparison(op) ? DType::Bool : last.dtype(), std::move(shape)});
}

Value cast(Value x, DType dtype) { return x.graph().add(op::Map{ScalarOp::Cast}, {x}, {dtype, x.shape()}); }
Value castRounding(Value x, DType dtype) {
  const bool rounds = dtype == DType::F16 && x.dtype() != dtype;
  return x.graph().add(op::Map{rounds ? ScalarOp::RoundToHalf : ScalarOp::Cast}, {x}, {dtype, x.shape()});
}
Value bitcast(Value x, DType dtype) { return x.graph().add(op::Map{ScalarOp::Bitcast}, {x}, {dtype, x.shape()}); }

Value Operand::beside(const Operand& other) const {
  return value_ ? value_ : scalar(other.value_.graph(), other.value_.dtype(), number_);
}

Value map(ScalarOp op, const Operand& a, const Operand& b) { return map(op, {a.beside(b), b.beside(a)}); }

Value where(Value condition, const Operand& a, const Operand& b) {
  return map(ScalarOp::Select, {condition, a.beside(b), b.beside(a)});
}

Value checked(Value x, Value ok, std::string_view format, const std::vector<Value>& shown) {
  VMX_ASSERT(shown.size() <= kMaxFaultValues);
  std::vector<Value> operands = {x, ok};
  std::vector<std::string> parts;
  for (const Value value : shown) {
    operands.push_back(cast(value, DType::I64));
    const size_t field = format.find("{}");
    parts.emplace_back(format.substr(0, field));
    format.remove_prefix(field + 2);
  }
  parts.emplace_back(format);
  parts[0] = x.graph().located({"{}", parts[0]}).toString();
  Shape shape = broadcastAll(operands);
  return x.graph().add(op::Assert{std::move(parts)}, std::move(operands), {x.dtype(), std::move(shape)});
}

DType accumulatorOf(DType dtype) { return isFloat(dtype) && dtype != DType::F64 ? DType::F32 : dtype; }

Value reduce(ScalarOp combine, Value x, std::vector<int> axes, bool keep) {
  std::ranges::sort(axes);
  std::vector<int> order = axesFrom(0, x.rank());
  std::ranges::stable_partition(order, [&](int axis) { return !std::ranges::binary_search(axes, axis); });
  Value rows = transpose(cast(x, accumulatorOf(x.dtype())), order);
  const int kept = x.rank() - static_cast<int>(axes.size());
  const Shape shape = slice(rows.shape(), 0, kept);
  const bool isView = rows.op().is<op::Reindex, op::Pad>();
  if (!isView) rows = reshape(rows, join(shape, Shape{elementCount(slice(rows.shape(), kept))}));
  const Value result = cast(x.graph().add(op::Reduce{combine}, {rows}, {rows.dtype(), shape}), x.dtype());
  return keep ? unsqueeze(result, axes) : result;
}

Value mean(Value x, const std::vector<int>& axes, bool keep) {
  Dim count = 1;
  for (const int axis : axes) count = count * x.size(axis);
  const DType wide = isFloat(x.dtype()) ? accumulatorOf(x.dtype()) : isSigned(x.dtype()) ? DType::I64 : DType::U64;
  return cast(sum(cast(x, wide), axes, keep) / fromSize(x.graph(), count, wide), x.dtype());
}

Value scan(ScalarOp combine, Value x, int axis) {
  const Value rows = moveAxis(cast(x, accumulatorOf(x.dtype())), axis, x.rank() - 1);
  const Value totals = moveAxis(x.graph().add(op::Scan{combine}, {rows}, rows.type()), x.rank() - 1, axis);
  // The copy is the scan's epilogue, and makes it store in this order whatever views follow.
  return cast(axis == x.rank() - 1 ? totals : map(ScalarOp::Copy, {totals}), x.dtype());
}

std::vector<int> axesFrom(int first, int rank) {
  std::vector<int> axes(rank - first);
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Value matmul(Value a, Value b) {
  Graph& graph = a.graph();
  requireSameDType(a, b);
  const Message failure("cannot multiply {} by {}", a.shape(), b.shape());
  if (a.rank() == 0 || b.rank() == 0) graph.fail(failure);
  if (b.rank() == 1) {
    const Value column = matmul(a, unsqueeze(b, {1}));
    return pick(column, column.rank() - 1, 0);
  }
  graph.require(isEqual(a.size(-1), b.size(-2)), failure);
  b = conform(b, replaced(b.shape(), b.rank() - 2, a.size(-1)), "the second operand");
  if (b.rank() > 2 && elementCount(slice(b.shape(), 0, -2)) == 1 && a.rank() > 1) {
    const Value product = matmul(a, reshape(b, slice(b.shape(), -2)));
    return reshape(product, join(Shape(std::max(b.rank() - a.rank(), 0), 1), product.shape()));
  }
  if (b.rank() == 2) {
    const Shape rows = slice(a.shape(), 0, -1);
    return reshape(batchedMatMul(reshape(a, {elementCount(rows), a.size(-1)}), b), join(rows, Shape{b.size(1)}));
  }
  if (a.rank() == 1) return pick(matmul(unsqueeze(a, {0}), b), b.rank() - 2, 0);
  const Shape batch = broadcastShapes(graph, slice(a.shape(), 0, -2), slice(b.shape(), 0, -2));
  return batchedMatMul(broadcastTo(a, join(batch, slice(a.shape(), -2))),
                       broadcastTo(b, join(batch, slice(b.shape(), -2))));
}

Value softmax(Value x, int axis) {
  if (axis == x.rank() - 1) return alongRows(op::Softmax{}, x);
  const Value wide = cast(requireFloat(x), accumulatorOf(x.dtype()));
  const Value weights = exp(wide - reduce(ScalarOp::Max, wide, {axis}, true));
  return cast(weights / sum(weights, {axis}, true), x.dtype());
}

Value normalize(Value x, int firstAxis, double epsilon, bool centered) {
  const Shape rows = join(slice(x.shape(), 0, firstAxis), Shape{elementCount(slice(x.shape(), firstAxis))});
  return reshape(alongRows(op::Normalize{epsilon, centered}, reshape(x, rows)), x.shape());
}

}  // namespace vmx::compiler
