#include "compiler/cpu/matmul/register_block.h"

#include <algorithm>
#include <array>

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
  const Microkernel* sure = bestWith(processor.features);
  const Microkernel* ofDot4 = bestWith(processor.features | processor.featuresOfDot4);
  const Microkernel* ofDot8 = bestWith(processor.features | processor.featuresOfDot4 | processor.featuresOfDot8);
  auto choose = [&](int width, const Microkernel* better, const Microkernel* next, const Code::Body& otherwise) {
    if (better == next) return otherwise();
    e.code().when(e(e.scope().machineSize(MachineSize::DotWidth)) >= width, [&] { body(*better); }, otherwise);
  };
  choose(8, ofDot8, ofDot4, [&] { choose(4, ofDot4, sure, [&] { body(*sure); }); });
}

RegisterBlock::RegisterBlock(Code& code, const Microkernel& microkernel, int lanes, int rows, int vectors)
    : code_(code), microkernel_(microkernel), lanes_(lanes), rows_(rows), vectors_(vectors) {
  const int wholeRows = hasMatrixSteps() ? rows + rows % 2 : rows;
  for (int i = 0; i < wholeRows * vectors; ++i)
    sums_.emplace_back(splat(code.integer(0, microkernel.sumKind()), lanes));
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

// Two rows by one vector make two matrices, which lie in the places of the upper and of the lower row.
void RegisterBlock::matrixStep(Val panel, Val offset, int64_t stride, const std::function<Val(int)>& leftOf) const {
  std::vector<Val> left;
  for (int row = 0; row < rows_; row += 2) {
    const Val upper = load(leftOf(row), Kind::I32, 2);
    left.push_back(
        pickLanes(upper, row + 1 < rows_ ? load(leftOf(row + 1), Kind::I32, 2) : upper, std::array{0, 1, 2, 3}));
  }
  for (int vector = 0; vector < vectors_; ++vector) {
    const Val place = advance(advance(panel, offset, Kind::I32), vector * lanes_, Kind::I32);
    const Val first = load(place, Kind::I32, lanes_);
    const Val second = load(advance(place, stride, Kind::I32), Kind::I32, lanes_);
    for (const int half : {0, 1}) {
      const Val right = pickLanes(first, second, half == 0 ? std::array{0, 4, 1, 5} : std::array{2, 6, 3, 7});
      for (size_t pair = 0; pair < left.size(); ++pair) {
        const Variable& sum = sums_[(2 * pair + half) * vectors_ + vector];
        sum.set(microkernel_.matrixStep(left[pair], right, sum.get()));
      }
    }
  }
}

void RegisterBlock::endMatrixSteps() const {
  for (int row = 0; row < rows_; row += 2) {
    for (int vector = 0; vector < vectors_; ++vector) {
      const Variable& upper = sums_[row * vectors_ + vector];
      const Variable& lower = sums_[(row + 1) * vectors_ + vector];
      const Val first = upper.get();
      upper.set(pickLanes(first, lower.get(), std::array{0, 1, 4, 5}));
      lower.set(pickLanes(first, lower.get(), std::array{2, 3, 6, 7}));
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
