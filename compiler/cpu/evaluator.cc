#include "compiler/cpu/evaluator.h"

#include "compiler/cpu/lane_pattern.h"

namespace vmx::compiler {

Evaluator::Evaluator(Code& code, const Processor& processor, const Kernel& kernel, std::span<const Val> parameters)
    : ExprEvaluator(code, *kernel.scope, processor.lanes),
      processor_(processor),
      kernelName_(kernel.name),
      lastBuffer_(static_cast<int>(kernel.bufferCount) - 1),
      begin_(parameters[1]),
      end_(parameters[2]),
      faultValues_(parameters[4]) {
  code.setConvertsHalves(processor.convertsHalves);
  code.scaleByPowerOfTwo = processor.scaleByPowerOfTwo;
  code.narrowToBrainFloat = processor.narrowToBrainFloat;
  int64_t next = 0;
  bindArguments(kernel, parameters[3], [&](Kind kind) { return load(advance(parameters[0], next++, kind), kind); });
}

void Evaluator::forItems(const Shape& extents, const std::function<void(std::span<const Val>)>& body) {
  // An odometer: only the first item costs divisions.
  std::vector<int> digits;
  for (int axis = static_cast<int>(extents.size()) - 1; axis >= 0; --axis) {
    if (extents[axis] != 1) digits.push_back(axis);
  }
  std::vector<Variable> counters;
  Val rest = begin_;
  for (const int axis : digits) {
    const Val extent = max((*this)(extents[axis]), 1);
    const Val quotient = axis == digits.back() ? code().integer(0) : divideUnsigned(rest, extent);
    counters.emplace_back(rest - quotient * extent);
    rest = quotient;
  }
  code().loop(begin_, end_, 1, [&](Val) {
    std::vector<Val> point(extents.size(), code().integer(0));
    for (size_t k = 0; k < digits.size(); ++k) point[digits[k]] = counters[k].get();
    inBlock([&] { body(point); });
    Val carry = code().integer(1);
    for (size_t k = 0; k < digits.size(); ++k) {
      const Val next = point[digits[k]] + carry;
      const Val wraps =
          k + 1 < digits.size() ? equal(next, (*this)(extents[digits[k]])) : code().integer(0, Kind::Bool);
      counters[k].set(select(wraps, 0, next));
      carry = convert(wraps, Kind::I64);
    }
  });
}

Val Evaluator::inFirstLane(Dim dim) {
  Val value;
  at(lanes().position, lanes().first, [&] { value = (*this)(dim); });
  return value;
}

Val Evaluator::loadWithoutGather(Val base, Kind kind, Dim offset) {
  const std::optional<LanePattern> pattern = lanePatternOf(offset, lanes().position, lanes().extent, lanes().count);
  return pattern ? PatternLoader(*pattern, mask())(advance(base, inFirstLane(offset), kind), kind) : Val();
}

Val Evaluator::computeAssert(Expr expr) {
  const Val failing = failingLanes(expr);
  code().leaveIf(~equal(failing, 0), expr->slot, [&] { storeShown(expr, failing, faultValues_); });
  return (*this)(expr->operands[0]);
}

}  // namespace vmx::compiler
