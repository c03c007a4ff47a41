// Turns formulas that exporters spell out into the ops that have kernels of their own. Attention is not among them:
// it takes any scale and mask, so fusion finds it, in kernel/groups.cc.

#include <numbers>

#include "compiler/ir/pattern.h"
#include "compiler/ir/rewrite.h"
#include "compiler/passes/passes.h"

namespace vmx::compiler {
namespace {

using namespace pattern;

Value asGelu(Value value) {
  static const Pattern kErf = apply(ScalarOp::Erf, {product(1 / std::numbers::sqrt2, {x()})});
  static const Pattern kGelu = product(0.5, {x(), apply(ScalarOp::Add, {number(1), kErf})});
  const auto found = match(kGelu, value);
  return found ? value.graph().add(op::Map{ScalarOp::Gelu}, {found->x}, value.type()) : Value();
}

Value asSoftmax(Value value) {
  static const Pattern kWeight = apply(ScalarOp::Exp, {apply(ScalarOp::Sub, {x(), overRow(ScalarOp::Max, x())})});
  static const Pattern kSoftmax = product(1, {kWeight}, {overRow(ScalarOp::Add, kWeight)});
  const auto found = match(kSoftmax, value);
  return found ? value.graph().add(op::Softmax{}, {found->x}, value.type()) : Value();
}

/// A softmax takes its row's maximum away itself. Doing so before would hide an attention from fusion.
Value withoutOwnShift(Value softmax) {
  static const Pattern kShifted = apply(ScalarOp::Sub, {x(), overRow(ScalarOp::Max, x())});
  const auto found = match(kShifted, softmax.operand(0));
  return found ? softmax.graph().add(op::Softmax{}, {found->x}, softmax.type()) : Value();
}

/// A layer norm is the RMS norm of what is left when the mean is taken away.
Value asNormalize(Value value) {
  if (value.rank() == 0 || !value.size(-1).isConstant()) return {};
  auto mean = [&](const Pattern& body) {
    return product(1 / static_cast<double>(value.size(-1).constant()), {overRow(ScalarOp::Add, body)});
  };
  const Pattern spread = apply(ScalarOp::Sqrt, {apply(ScalarOp::Add, {mean(product(1, {x(), x()})), anyNumber()})});
  const auto scaled = match(product(1, {x()}, {spread}), value);
  if (!scaled) return {};
  const auto centered = match(apply(ScalarOp::Sub, {x(), mean(x())}), scaled->x);
  return value.graph().add(op::Normalize{scaled->number, centered.has_value()}, {centered.value_or(*scaled).x},
                           value.type());
}

}  // namespace

void findComposites(Graph& graph) {
  Rewriter::run(graph, [](const Op&, Value value, const Rewriter&) {
    if (value.op().is<op::Softmax>()) return withoutOwnShift(value);
    const auto* map = value.madeBy<op::Map>();
    if (map == nullptr || (map->op != ScalarOp::Mul && map->op != ScalarOp::Div)) return Value();
    if (value.dtype() != DType::F32 && value.dtype() != DType::F64) return Value();
    for (const auto rule : {asGelu, asSoftmax, asNormalize}) {
      if (const Value composite = rule(value)) return composite;
    }
    return Value();
  });
}

}  // namespace vmx::compiler
