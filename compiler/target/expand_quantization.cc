#include <unordered_set>

#include "compiler/ir/arithmetic.h"
#include "compiler/ir/constants.h"
#include "compiler/ir/quantized.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ir/views.h"
#include "compiler/target/selection.h"

namespace vmx::compiler {
namespace {

Value decoded(const Encoding& encoding) {
  const DType dtype = encoding.scale ? DType::F32 : DType::I32;
  Value numbers = cast(encoding.codes, dtype);
  if (encoding.zero) numbers = numbers - cast(encoding.zero, dtype);
  return encoding.scale ? numbers * cast(encoding.scale, dtype) : numbers;
}

/// A quantised table stays so, and only the rows that are looked up are decoded. None for any other gather.
Value gatheredBeforeDecoding(const Op& gather, const Rewriter& rewriter) {
  const Value table = gather.operands[0];
  const auto* form = table.madeBy<op::Dequantize>();
  if (form == nullptr || !table.op().isStatic) return {};
  std::vector<Value> parts;
  for (const Value part : table.op().operands) {
    std::vector<Value> operands = {rewriter(part)};
    for (const Value positions : std::span(gather.operands).subspan(1)) operands.push_back(rewriter(positions));
    if (const auto* view = part.madeBy<op::Reindex>()) {
      IndexSet gathered = 0;
      for (const int axis : gather.as<op::Gather>()->axes) gathered |= indexBit(axis);
      auto divides = [&](Dim at) { return !divisionsOf(at, gathered).empty(); };
      if (std::ranges::any_of(view->index, divides)) return {};
    }
    parts.push_back(table.graph().add(gather.attributes, operands, {part.dtype(), gather.result().shape()}));
  }
  return decoded({parts[0], form->hasZero ? parts[1] : Value(), form->hasScale ? parts.back() : Value()});
}

/// Adding this rounds a small float32 to even, and leaves the integer in the low bits.
constexpr double kShift = 0x1.8p23;

/// The code less its zero point, plus kShift.
Value shiftedCode(Value scaled, Value zero) {
  const Interval range = rangeOf(zero.dtype());
  const Value offset = cast(zero, DType::I32);
  const Value low = cast(range.min - offset, DType::F32);
  return min(where(scaled > low, scaled, low), cast(range.max - offset, DType::F32)) + kShift;
}

bool isRepeatedConstant(Value value) { return (value.op().is<op::Reindex>() ? value.operand(0) : value).op().isStatic; }

/// x * factor, with a constant scalar factor moved into the scales and biases of the sum that x is.
Value rescaled(Value x, Value factor, int depth = 0) {
  constexpr int kDeepestSum = 4;
  const Op& op = x.op();
  if (isRepeatedConstant(x) || factor.rank() > 0 || !factor.op().isStatic || depth == kDeepestSum) return x * factor;
  auto operand = [&](int number) { return rescaled(x.operand(number), factor, depth + 1); };
  if (op.is<op::Reindex>()) return x.graph().add(op.attributes, {operand(0)}, x.type());
  const auto* step = op.as<op::Map>();
  if (step != nullptr && step->op == ScalarOp::Add) return operand(0) + operand(1);
  const bool isScaled = step != nullptr && step->op == ScalarOp::Mul && isRepeatedConstant(x.operand(1));
  return isScaled ? x.operand(0) * operand(1) : x * factor;
}

/// Whether a Dequantize in the middle of a chain takes away the zero point that the Quantize before it has added. The
/// codes then need never be integers.
bool undoesZeroPoint(const Op& dequantize, const Users& users) {
  const Value codes = dequantize.operands[0];
  const op::Dequantize& form = *dequantize.as<op::Dequantize>();
  if (!codes.op().is<op::Quantize>() || !form.hasScale || users.of(codes).size() != 1) return false;
  const std::optional<double> zero = uniformValueOf(codes.operand(2));
  return zero && zero == (form.hasZero ? uniformValueOf(dequantize.operands[1]) : 0) &&
         users.of(dequantize.result()).size() == 1 && users.of(dequantize.result())[0]->is<op::Map>();
}

}  // namespace

void expandQuantization(Graph& graph) {
  if (!holdsAny<op::Quantize, op::Dequantize>(graph)) return;
  std::unordered_set<Value> afterIntegerKernel;   // old values that follow from its sums element by element
  std::unordered_map<Value, Value> shiftedCodes;  // by the old Quantize
  const Users users(graph);
  Rewriter::run(graph, [&](const Op& old, Value rebuilt, const Rewriter& rewriter) {
    const bool passesOn = old.is<op::Map, op::Reindex, op::Reshape, op::Quantize, op::Dequantize>() &&
                          std::ranges::any_of(old.operands, [&](Value x) { return afterIntegerKernel.contains(x); });
    if (passesOn || (old.is<op::PackedMatMul, op::PackedConv>() && rebuilt.dtype() == DType::I32)) {
      afterIntegerKernel.insert(old.result());
    }
    if (old.is<op::Dequantize>() && undoesZeroPoint(old, users)) {
      return (shiftedCodes.at(old.operands[0]) - kShift) * rewriter(old.operands.back());
    }
    if (old.is<op::Dequantize>()) return old.as<op::Dequantize>()->inEachRun ? Value() : decoded(*encodingOf(rebuilt));
    if (old.is<op::Gather>()) return gatheredBeforeDecoding(old, rewriter);
    if (!old.is<op::Quantize>()) return Value();
    // There a division would take longer than the sums. Other runtimes merge the scales there too.
    const Value x = rebuilt.operand(0);
    const Value scale = repeatedPart(rebuilt.operand(1));
    const bool merges = passesOn && scale && scale.op().isStatic;
    const Value zero = rebuilt.operand(2);
    const Value shifted = shiftedCode(merges ? rescaled(x, 1 / scale) : x / rebuilt.operand(1), zero);
    shiftedCodes[old.result()] = shifted;
    return cast(bitcast(shifted, DType::I32) + cast(zero, DType::I32), zero.dtype());
  });
}

void expandRunTimeDecoding(Graph& graph) {
  if (!holdsAny<op::Dequantize>(graph)) return;
  Rewriter::run(graph, [](const Op& old, Value rebuilt, const Rewriter&) {
    return old.is<op::Dequantize>() ? decoded(*encodingOf(rebuilt)) : Value();
  });
}

}  // namespace vmx::compiler
