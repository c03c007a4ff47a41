#include "compiler/emit/size_emitter.h"

#include <algorithm>
#include <array>

#include "compiler/shape/scope.h"

namespace vmx::compiler {

using Integer = Assembler::Integer;

Integer SizeEmitter::operator()(Dim dim) {
  if (dim.isConstant()) return assembler_.constant(dim.constant());
  if (const auto known = registers_.find(dim); known != registers_.end()) return known->second;
  const Integer result = computeNode(*dim.node());
  order_.push_back(dim);
  return registers_[dim] = result;
}

std::vector<Integer> SizeEmitter::operator()(std::span<const Dim> dims) {
  std::vector<Integer> all;
  for (const Dim dim : dims) all.push_back((*this)(dim));
  return all;
}

Integer SizeEmitter::bind(Dim symbol) {
  VMX_ASSERT(symbol.kind() == DimKind::Symbol && !registers_.contains(symbol));
  order_.push_back(symbol);
  return registers_[symbol] = assembler_.newInteger();
}

Integer SizeEmitter::compute(Opcode opcode, Integer a, Integer b) {
  const Integer result = assembler_.newInteger();
  assembler_.emit(opcode, {result, a, b});
  return result;
}

void SizeEmitter::inBlock(const std::function<void()>& body) {
  const size_t before = order_.size();
  body();
  for (; order_.size() > before; order_.pop_back()) registers_.erase(order_.back());
}

Integer SizeEmitter::select(Integer condition, Integer a, Integer b) {
  const Integer result = assembler_.newInteger();
  assembler_.emit(Opcode::Select, {result, condition, a, b});
  return result;
}

Integer SizeEmitter::computeNode(const DimNode& node) {
  if (node.kind == DimKind::Symbol) {
    if (const std::optional<MachineSize> which = node.scope->symbols()[node.number].ofMachine) {
      constexpr std::array kOpcodes = {Opcode::Threads, Opcode::Lanes, Opcode::Cache, Opcode::Dot, Opcode::Streams};
      const Integer result = assembler_.newInteger();
      assembler_.emit(kOpcodes.at(static_cast<size_t>(*which)), {result});
      return result;
    }
  }
  std::vector<Integer> of = (*this)(node.operands);
  switch (node.kind) {
    case DimKind::Sum: return computeSum(node);
    case DimKind::Div: return compute(Opcode::Div, of[0], of[1]);
    case DimKind::Min: return compute(Opcode::Min, of[0], of[1]);
    case DimKind::Max: return compute(Opcode::Max, of[0], of[1]);
    case DimKind::Less: return compute(Opcode::Less, of[0], of[1]);
    case DimKind::Equal: return compute(Opcode::Equal, of[0], of[1]);
    case DimKind::Select: return select(of[0], of[1], of[2]);
    case DimKind::Broadcast:
      for (const Integer size : std::span(of).subspan(1)) {
        of[0] = select(compute(Opcode::Equal, of[0], assembler_.constant(1)), size, of[0]);
      }
      return of[0];
    default: throw InternalError("{} is not bound here", Dim(node));
  }
}

/// Peels off the last term or factor, so that expressions with the same beginning share its registers.
Integer SizeEmitter::computeSum(const DimNode& node) {
  std::vector<Term> terms = node.terms;
  Opcode opcode = Opcode::Mul;
  Dim last;
  if (terms.size() > 1) {
    opcode = Opcode::Add;
    last = sumOf({terms.back()});
    terms.pop_back();
  } else if (terms[0].coefficient != 1) {
    last = std::exchange(terms[0].coefficient, 1);
  } else {
    last = Dim(*terms[0].factors.back());
    terms[0].factors.pop_back();
  }
  const Integer rest = (*this)(sumOf(std::move(terms)));
  return compute(opcode, rest, (*this)(last));
}

}  // namespace vmx::compiler
