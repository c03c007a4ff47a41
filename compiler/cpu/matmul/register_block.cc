#include "compiler/cpu/matmul/register_block.h"

#include <algorithm>

namespace vmx::compiler {

void withMicrokernel(Evaluator& e, const OperandTypes& types, bool canSplitBytes,
                     const std::function<void(const Microkernel&)>& body) {
  const Processor& processor = e.processor();
  auto bestWith = [&](Features features) {
    const std::vector<const Microkernel*> rows = processor.isa->rowsFor(types);
    return *std::ranges::find_if(rows, [&](const Microkernel* row) {
      return (row->needs & ~features) == 0 && (canSplitBytes || row->halves.empty());
    });
  };
  const Microkernel* best = bestWith(processor.features | processor.optionalFeatures);
  const Microkernel* sure = bestWith(processor.features);
  if (best == sure) return body(*best);
  constexpr int kWidestDot = 4;
  e.code().when(
      equal(e(e.scope().machineSize(MachineSize::DotWidth)), kWidestDot), [&] { body(*best); }, [&] { body(*sure); });
}

RegisterBlock::RegisterBlock(Code& code, const Microkernel& microkernel, int lanes, int rows, int vectors)
    : code_(code), microkernel_(microkernel), lanes_(lanes), rows_(rows), vectors_(vectors) {
  for (int i = 0; i < rows * vectors; ++i) sums_.emplace_back(splat(code.integer(0, microkernel.sumKind()), lanes));
}

std::vector<Val> RegisterBlock::loadRight(Val panel, Val offset) const {
  const Kind kind = microkernel_.rightKind();
  std::vector<Val> right;
  for (int vector = 0; vector < vectors_; ++vector) {
    const Val loaded = load(advance(advance(panel, offset, kind), vector * lanes_, kind), kind, lanes_);
    right.push_back(microkernel_.widen != nullptr ? microkernel_.widen(loaded) : loaded);
  }
  return right;
}

void RegisterBlock::step(const std::vector<Val>& right, const std::function<Val(int)>& leftOf) const {
  for (int row = 0; row < rows_; ++row) {
    const Val left = splat(load(leftOf(row), microkernel_.leftKind()), lanes_);
    for (int vector = 0; vector < vectors_; ++vector) {
      const Variable& sum = sums_[row * vectors_ + vector];
      sum.set(microkernel_.step(left, right[vector], sum.get()));
    }
  }
}

void RegisterBlock::store(Val first, Val stride, Val accumulates) const {
  const Kind kind = microkernel_.sumKind();
  auto forEachSum = [&](const std::function<void(const Variable&, Val place)>& body) {
    Val start = first;
    for (int row = 0; row < rows_; ++row, start = advance(start, stride, kind)) {
      for (int vector = 0; vector < vectors_; ++vector) {
        body(sums_[row * vectors_ + vector], advance(start, vector * lanes_, kind));
      }
    }
  };
  code_.when(~equal(accumulates, 0), [&] {
    forEachSum([&](const Variable& sum, Val place) { sum.set(sum.get() + load(place, kind, lanes_)); });
  });
  forEachSum([&](const Variable& sum, Val place) { compiler::store(place, sum.get()); });
}

}  // namespace vmx::compiler
