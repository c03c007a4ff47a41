// The ExprEvaluator's frames and loops.

#include <bit>
#include <ranges>
#include <unordered_set>

#include <algorithm>

#include "compiler/codegen/expr_evaluator.h"
#include "compiler/shape/proof.h"

namespace vmx::compiler {

void ExprEvaluator::bindArguments(const Kernel& kernel, Val scratch, const std::function<Val(Kind)>& argument) {
  scratch_ = scratch;
  code_.atEntry([&] {
    for (size_t i = 0; i < kernel.bufferCount; ++i) buffers_.push_back(argument(Kind::Pointer));
    for (const Dim integer : kernel.integers) constants_[integer] = argument(Kind::I64);
  });
}

void ExprEvaluator::inFrame(Frame frame, const Body& body) {
  frames_.push_back(std::move(frame));
  body();
  frames_.pop_back();
}

bool ExprEvaluator::varies(IndexSet indices) const {
  return lanes().count > 1 && (indices & indexBit(lanes().position)) != 0;
}

Val ExprEvaluator::variable(int position) const {
  for (const Frame& frame : frames_ | std::views::reverse) {
    if (const auto bound = frame.variables.find(position); bound != frame.variables.end()) return bound->second;
  }
  throw InternalError("the loop variable at {} is not bound", position);
}

Val ExprEvaluator::cached(const void* key, IndexSet indices, const std::function<Val()>& compute) {
  for (const Frame& frame : frames_ | std::views::reverse) {
    if (const auto known = frame.known.find(key); known != frame.known.end()) return known->second;
    if ((frame.rebound & indices) != 0) break;
  }
  const Val value = compute();
  frames_.back().known[key] = value;
  return value;
}

void ExprEvaluator::hoist(Expr expr, IndexSet changing) {
  changing |= indexBit(position::kResult);
  std::unordered_set<Expr> seen;
  const std::function<void(Expr, IndexSet)> search = [&](Expr node, IndexSet unbound) {
    if (!seen.insert(node).second) return;
    if ((node->indices & unbound) == 0) {
      (*this)(node);
      return;
    }
    if (node->kind == ExprKind::Reduce) unbound |= indexBit(position::kGathered) - indexBit(position::kReduction);
    for (Expr operand : std::span(node->operands).subspan(node->kind == ExprKind::Guard ? 1 : 0)) {
      search(operand, unbound);
    }
  };
  search(expr, changing);
}

void ExprEvaluator::at(int first, std::span<const Val> values, const Body& body) {
  Frame frame = {.lanes = lanes()};
  for (const Val value : values) {
    frame.rebound |= indexBit(first);
    frame.variables[first++] = value.as(code_, Kind::I64);
  }
  inFrame(std::move(frame), body);
}

void ExprEvaluator::withResult(Val value, const Body& body) {
  inFrame({.rebound = indexBit(position::kResult), .lanes = lanes(), .variables = {{position::kResult, value}}}, body);
}

int ExprEvaluator::lanesFor(Dim extent) const {
  const int64_t most = std::clamp<int64_t>(intervalOf(extent).max, 1, widest_);
  return static_cast<int>(std::bit_ceil(static_cast<uint64_t>(most)));
}

Val ExprEvaluator::lanesBefore(Val first, Val end, int lanes) {
  return code_.laneNumbers(lanes, Kind::I32) < convert(min(end - first, lanes), Kind::I32);
}

void ExprEvaluator::atLanes(const Span& span, Val first, Val mask, const Body& body) {
  const int count = span.lanes != 0 ? span.lanes : widest_;
  inFrame({.rebound = indexBit(span.position),
           .lanes = {span.position, span.extent, count, first, mask},
           .variables = {{span.position, first + code_.laneNumbers(count, Kind::I64)}}},
          body);
}

void ExprEvaluator::forLanes(const Span& span, const std::vector<Expr>& hoisted, const std::function<void(Val)>& body) {
  const int count = span.lanes != 0 ? span.lanes : widest_;
  const Val begin = span.begin.as(code_, Kind::I64);
  const Val end = span.end.exists() ? span.end : (*this)(span.extent);
  const Val wholeEnd = end & -count;
  inBlock([&] {
    for (Expr expr : hoisted) hoist(expr, indexBit(span.position));
    if (!provablyLess(span.extent, count)) {
      code_.loop(begin, wholeEnd, count, [&](Val first) { atLanes(span, first, {}, [&] { body(first); }); });
    }
    if (floorMod(span.extent, count) != 0) {
      code_.when(wholeEnd < end,
                 [&] { atLanes(span, wholeEnd, lanesBefore(wholeEnd, end, count), [&] { body(wholeEnd); }); });
    }
  });
}

}  // namespace vmx::compiler
