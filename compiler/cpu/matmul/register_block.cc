#include "compiler/cpu/matmul/register_block.h"

#include <algorithm>
#include <array>

#include "compiler/cpu/tuning.h"

namespace vmx::compiler {
namespace {

constexpr int kMatrixWords = 4;

/// The vectors at one place in two rows of a panel. With `zips`, each instead has two columns of both.
std::array<Val, 2> loadRowPair(Val place, int64_t stride, bool zips) {
  const Val first = load(place, Kind::I32, kMatrixWords);
  const Val second = load(advance(place, stride, Kind::I32), Kind::I32, kMatrixWords);
  if (!zips) return {first, second};
  return {pickLanes(first, second, std::array{0, 4, 1, 5}), pickLanes(first, second, std::array{2, 6, 3, 7})};
}

}  // namespace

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

const Microkernel* matrixMicrokernelOf(const Isa& isa, const OperandTypes& types) {
  const Microkernel* best = isa.rowsFor(types).front();
  return best->matrixStep != nullptr ? best : nullptr;
}

Val paysToZip(Evaluator& e, const OperandTypes& types, Val tiles) {
  const Variable fewest(tiles + 1);
  withMicrokernel(e, types, false, [&](const Microkernel& microkernel) {
    if (microkernel.matrixStep != nullptr) fewest.set(e.code().integer(tuning::kFewestTilesToZip));
  });
  return tiles >= fewest.get();
}

void zipPanel(Val from, Val to, Val rows, int64_t width) {
  Code& code = rows.code();
  code.loop(0, rows & -2, 2, [&](Val row) {
    for (int64_t column = 0; column < width; column += kMatrixWords) {
      const Val offset = row * width + column;
      const std::array<Val, 2> pair = loadRowPair(advance(from, offset, Kind::I32), width, true);
      for (const int half : {0, 1}) store(advance(to, offset + half * width, Kind::I32), pair[half]);
    }
  });
  code.loop((rows & -2) * width, rows * width, kMatrixWords, [&](Val offset) {
    store(advance(to, offset, Kind::I32), load(advance(from, offset, Kind::I32), Kind::I32, kMatrixWords));
  });
}

std::vector<Val> zipLeft(int rows, const std::function<Val(int)>& leftOf) {
  std::vector<Val> left;
  for (int row = 0; row < rows; row += 2) {
    const Val upper = load(leftOf(row), Kind::I32, 2);
    const Val lower = row + 1 < rows ? load(leftOf(row + 1), Kind::I32, 2) : upper;
    left.push_back(pickLanes(upper, lower, std::array{0, 1, 2, 3}));
  }
  return left;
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
void RegisterBlock::matrixStep(const std::vector<Val>& left, Val right, int64_t stride, bool isZipped) const {
  for (int vector = 0; vector < vectors_; ++vector) {
    const std::array<Val, 2> halves = loadRowPair(advance(right, vector * lanes_, Kind::I32), stride, !isZipped);
    for (const int half : {0, 1}) {
      for (size_t pair = 0; pair < left.size(); ++pair) {
        const Variable& sum = sums_[(2 * pair + half) * vectors_ + vector];
        sum.set(microkernel_.matrixStep(left[pair], halves[half], sum.get()));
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
