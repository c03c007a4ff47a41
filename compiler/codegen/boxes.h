#pragma once

#include <array>

#include "compiler/codegen/expr_evaluator.h"

// The boxes of non-maximum suppression.
namespace vmx::compiler {

inline constexpr int kBoxFields = 5;
/// The low and the high edge in one direction, those in the other, and the area.
using Box = std::array<Val, kBoxFields>;

/// The one that the loop variables name.
inline Box currentBox(ExprEvaluator& e, const NmsSpec& spec) {
  Box box = {e(spec.low0), e(spec.high0), e(spec.low1), e(spec.high1)};
  const Val height = box[1] - box[0];
  box[4] = height * (box[3] - box[2]);
  return box;
}

inline Val overlapsAbove(const Box& a, const Box& b, Val threshold) {
  auto shared = [&](int low) {
    const Val end = min(a[low + 1], b[low + 1]);
    return max(end - max(a[low], b[low]), 0.0);
  };
  const Val height = shared(0);
  const Val intersection = height * shared(2);
  return intersection / (a[4] + b[4] - intersection) > threshold;
}

}  // namespace vmx::compiler
