#include "compiler/cpu/attention/score_rows.h"

#include <limits>

#include "compiler/codegen/elements.h"
#include "compiler/codegen/long_sum.h"
#include "compiler/codegen/math.h"
#include "compiler/cpu/matmul/panels.h"
#include "compiler/kernel/attention_traits.h"

namespace vmx::compiler {
namespace {

/// With a vector to spare, so that rows do not share cache sets.
Dim scoreStrideOf(const AttentionSpec& attention, int64_t panelWidth) {
  return roundUp(attention.keys, panelWidth) + kWidestVector;
}

}  // namespace

Dim ScoreRows::floatsFor(const AttentionSpec& attention, Dim rows, int64_t panelWidth) {
  return rows * scoreStrideOf(attention, panelWidth) + roundUp(rows * 2, kWidestVector);
}

ScoreRows::ScoreRows(Evaluator& e, const AttentionSpec& attention, const Evaluator::Span& keys, Val memory,
                     int64_t rows, ForRows forRows)
    : e_(e),
      code_(e.code()),
      a_(attention),
      memory_(memory),
      panelWidth_(e.processor().isa->baselineFor({}).tile.columns),
      stride_(e(scoreStrideOf(attention, panelWidth_))),
      rows_(rows),
      forRows_(std::move(forRows)),
      lanes_(e.processor().lanes),
      keys_(keys),
      hasFirstKey_(equal(keys.begin, 0)) {
  if (canSkipHiddenKeys(a_)) narrowToVisibleKeys();
}

Val ScoreRows::seesAnyFrom(Val firstKey) {
  Val seen;
  const Val mask = e_.lanesBefore(firstKey, keys_.end, lanes_);
  e_.atLanes(keys_, firstKey, mask, [&] {
    e_.withResult(splat(code_.real(0), lanes_), [&] { seen = laneBits(mask & ~(e_(a_.score) < kHiddenScore)); });
  });
  return ~equal(seen, 0);
}

void ScoreRows::narrowToVisibleKeys() {
  const Variable begin(keys_.begin);
  const Variable end(keys_.end);
  code_.when(keys_.end - keys_.begin > kWidestVector, [&] {
    begin.set(keys_.end);
    end.set(0);
    forRows_([&](Val) {
      const Variable last((keys_.end - 1) & -lanes_);
      const Variable first(keys_.begin);
      code_.loopWhile([&] { return (last.get() >= keys_.begin) & ~seesAnyFrom(max(last.get(), keys_.begin)); },
                      [&] { last.set(last.get() - lanes_); });
      code_.loopWhile([&] { return (first.get() < min(begin.get(), last.get())) & ~seesAnyFrom(first.get()); },
                      [&] { first.set(first.get() + lanes_); });
      begin.set(min(begin.get(), first.get()));
      // A row from which all is hidden still has a softmax, over all keys.
      end.set(max(end.get(), select(last.get() < keys_.begin, keys_.end, last.get() + lanes_)));
    });
  });
  keys_.begin = begin.get() & -panelWidth_;
  keys_.end = min(end.get(), keys_.end);
}

Val ScoreRows::sink() const {
  return select(hasFirstKey_, e_(a_.sink), neutralElement(code_, ScalarOp::Max, DType::F32));
}

/// Each pass goes over all rows before the next starts, so that one row's sum of lanes overlaps the next row's work.
void ScoreRows::weigh(DType dtype) {
  auto storeWeight = [&](Val row, Val key, Val weight, bool isFinal) {
    if (!isFinal || dtype == DType::F32) return store(at(row, key), weight);
    store(advance(at(row, 0), key, Kind::I16), brainFloatsOf(e_, weight));
  };
  auto larger = [](Val a, Val b) { return max(a, b); };  // a NaN score spoils its row in the next pass anyway
  forRows_([&](Val row) {
    const Val lowest = neutralElement(code_, ScalarOp::Max, DType::F32);
    const Variable peaks(splat(code_.real(std::numeric_limits<float>::lowest()), lanes_));
    e_.forLanes(keys_, {a_.score}, [&](Val key) {
      e_.withResult(loadVector(row, key), [&] {
        const Val score = e_.maskedOr(e_(a_.score), lowest);
        store(at(row, key), score);
        peaks.set(larger(score, peaks.get()));
      });
    });
    store(peakAt(row), foldLanes(a_.sink != nullptr ? larger(sink(), peaks.get()) : peaks.get(), larger));
  });
  forRows_([&](Val row) {
    const Val highest = peak(row);
    const LongSum sums(splat(code_.real(0), lanes_));
    code_.loop(keys_.begin, keys_.end, kTermsInBlock * lanes_, [&](Val first) {
      const Variable block(splat(code_.real(0), lanes_));
      code_.loop(first, min(first + kTermsInBlock * lanes_, keys_.end), lanes_, [&](Val key) {
        const Val weight = math::expBelowOne(loadVector(row, key) - highest);
        storeWeight(row, key, weight, weightsAreProbabilities());
        block.set(block.get() + weight);
      });
      sums.add(block.get());
    });
    const Val total = foldLanes(sums.get(), [](Val a, Val b) { return a + b; });
    store(totalAt(row), a_.sink != nullptr ? total + math::expBelowOne(sink() - highest) : total);
  });
  if (weightsAreProbabilities()) return;  // the results are scaled instead, which is less work
  forRows_([&](Val row) {
    const Val scale = reciprocalOfTotal(row);
    e_.forLanes(keys_, {a_.weight}, [&](Val key) {
      e_.withResult(loadVector(row, key) * scale, [&] { storeWeight(row, key, e_(a_.weight), true); });
    });
  });
}

Val ScoreRows::factor(Val row) const { return weightsAreProbabilities() ? reciprocalOfTotal(row) : code_.real(1); }

}  // namespace vmx::compiler
