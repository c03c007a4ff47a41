// The Evaluator's frames and loops.

#include <bit>
#include <ranges>
#include <unordered_set>

#include <algorithm>

#include "compiler/cpu/evaluator.h"
#include "compiler/shape/proof.h"

namespace vmx::compiler {

Evaluator::Evaluator(Code& code, const CpuTarget& target, const Kernel& kernel, ShapeScope& scope,
                     std::span<const Val> parameters)
    : code_(code),
      target_(target),
      scope_(scope),
      begin_(parameters[1]),
      end_(parameters[2]),
      scratch_(parameters[3]),
      faultValues_(parameters[4]),
      frames_(1) {
  code_.atEntry([&] {
    int64_t next = 0;
    auto argument = [&](Kind kind) { return load(advance(parameters[0], next++, kind), kind); };
    for (size_t i = 0; i < kernel.bufferCount; ++i) buffers_.push_back(argument(Kind::Pointer));
    for (const Dim symbol : kernel.symbols) constants_[symbol] = argument(Kind::I64);
  });
}

void Evaluator::inFrame(Frame frame, const Body& body) {
  frames_.push_back(std::move(frame));
  body();
  frames_.pop_back();
}

bool Evaluator::varies(IndexSet indices) const {
  return lanes().count > 1 && (indices & indexBit(lanes().position)) != 0;
}

Val Evaluator::variable(int position) const {
  for (const Frame& frame : frames_ | std::views::reverse) {
    if (const auto bound = frame.variables.find(position); bound != frame.variables.end()) return bound->second;
  }
  throw InternalError("the loop variable at {} is not bound", position);
}

Val Evaluator::cached(const void* key, IndexSet indices, const std::function<Val()>& compute) {
  for (const Frame& frame : frames_ | std::views::reverse) {
    if (const auto known = frame.known.find(key); known != frame.known.end()) return known->second;
    if ((frame.rebound & indices) != 0) break;
  }
  const Val value = compute();
  frames_.back().known[key] = value;
  return value;
}

void Evaluator::hoist(Expr expr, IndexSet changing) {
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

void Evaluator::at(int first, std::span<const Val> values, const Body& body) {
  Frame frame = {.lanes = lanes()};
  for (const Val value : values) {
    frame.rebound |= indexBit(first);
    frame.variables[first++] = value.as(code_, Kind::I64);
  }
  inFrame(std::move(frame), body);
}

void Evaluator::withResult(Val value, const Body& body) {
  inFrame({.rebound = indexBit(position::kResult), .lanes = lanes(), .variables = {{position::kResult, value}}}, body);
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
    const Val quotient = axis == digits.back() ? code_.integer(0) : divideUnsigned(rest, extent);
    counters.emplace_back(rest - quotient * extent);
    rest = quotient;
  }
  code_.loop(begin_, end_, 1, [&](Val) {
    std::vector<Val> point(extents.size(), code_.integer(0));
    for (size_t k = 0; k < digits.size(); ++k) point[digits[k]] = counters[k].get();
    inBlock([&] { body(point); });
    Val carry = code_.integer(1);
    for (size_t k = 0; k < digits.size(); ++k) {
      const Val next = point[digits[k]] + carry;
      const Val wraps = k + 1 < digits.size() ? equal(next, (*this)(extents[digits[k]])) : code_.integer(0, Kind::Bool);
      counters[k].set(select(wraps, 0, next));
      carry = convert(wraps, Kind::I64);
    }
  });
}

int Evaluator::lanesFor(Dim extent) const {
  const int64_t most = std::clamp<int64_t>(intervalOf(extent).max, 1, target_.lanes);
  return static_cast<int>(std::bit_ceil(static_cast<uint64_t>(most)));
}

Val Evaluator::lanesBefore(Val first, Val end, int lanes) {
  return code_.laneNumbers(lanes, Kind::I32) < convert(min(end - first, lanes), Kind::I32);
}

void Evaluator::atLanes(const Span& span, Val first, Val mask, const Body& body) {
  const int count = span.lanes != 0 ? span.lanes : target_.lanes;
  inFrame({.rebound = indexBit(span.position),
           .lanes = {span.position, span.extent, count, first, mask},
           .variables = {{span.position, first + code_.laneNumbers(count, Kind::I64)}}},
          body);
}

void Evaluator::forLanes(const Span& span, const std::vector<Expr>& hoisted, const std::function<void(Val)>& body) {
  const int count = span.lanes != 0 ? span.lanes : target_.lanes;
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
