#include "compiler/onnx/values/variants.h"

#include <bit>

#include "compiler/onnx/temporarily.h"

namespace vmx::compiler {
namespace {

constexpr int kMostAttempts = 512;

struct Question : std::exception {
  Question(Dim asked, NumberSet answers) : number(asked), possible(answers) {}

  Dim number;
  NumberSet possible;
};

}  // namespace

OnnxValues Variants::lower(const Branch& lowering) {
  int attempts = 0;
  OnnxValues results = attempt(lowering, attempts);
  for (OnnxValue& result : results) {
    if (!result.form.isSequence && std::has_single_bit(result.form.ranks)) result.rank = result.form.largestRank();
  }
  return results;
}

int Variants::decide(Dim number, NumberSet possible) {
  number = simplify(number);
  if (number.isConstant()) return static_cast<int>(number.constant());
  if (const auto known = decided_.find(number); known != decided_.end()) return known->second;
  VMX_ASSERT(possible != 0);
  if (std::has_single_bit(possible)) return std::countr_zero(possible);
  throw Question(number, possible);
}

OnnxValues Variants::attempt(const Branch& lowering, int& attempts) {
  if (++attempts > kMostAttempts) {
    graph_.fail("the ranks or axes that are known only at run time combine in too many ways; make some of them fixed",
                ErrorKind::Unsupported);
  }
  try {
    return lowering();
  } catch (const Question& question) {
    return branchOver(question.number, question.possible, [&] { return attempt(lowering, attempts); });
  }
}

OnnxValues Variants::branchOver(Dim number, NumberSet possible, const Branch& lowering) {
  const int lowest = std::countr_zero(possible);
  const NumberSet others = possible & ~only(lowest);
  const Branch withLowest = [&] {
    const Temporarily restored(decided_, decided_);
    decided_[number] = lowest;
    OnnxValues results = lowering();
    // A rank that follows `number` in every branch stays that expression, so later nodes decide both at once.
    for (OnnxValue& result : results) {
      if (!result.form.isSequence && result.rank == lowest) result.rank = number;
    }
    return results;
  };
  if (others == 0) return withLowest();
  return branch(graph_, isEqual(number, lowest), withLowest, [&] { return branchOver(number, others, lowering); });
}

}  // namespace vmx::compiler
