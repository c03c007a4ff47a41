#include "compiler/cuda/team.h"

#include <array>

#include "compiler/codegen/elements.h"

namespace vmx::compiler::cuda {

Team::Team(Evaluator& e, const Teams& teams) : e_(e), teams_(teams) {
  VMX_ASSERT(teams.areInterleaved ? teams.count() <= kWarp || teams.members == 1
                                  : teams.members <= kWarp || teams.count() == 1);
  const int inner = teams.areInterleaved ? teams.count() : teams.members;
  number_ = divideUnsigned(e.thread(), inner);
  member_ = e.thread() & (inner - 1);
  if (teams.areInterleaved) std::swap(number_, member_);
}

std::vector<Val> Team::fromEachWarp(Val x, Val isHolder, DType dtype) const {
  auto slotOf = [&](Val warp) { return advance(e_.shared(), warp * teams_.count() + number_, Kind::I64); };
  e_.code().when(isHolder, [&] { store(slotOf(e_.warp()), encode(x, dtype)); });
  syncBlock(e_.code());
  std::vector<Val> parts;
  for (int warp = 0; warp < teams_.threads / kWarp; ++warp) {
    parts.push_back(decode(load(slotOf(e_.code().integer(warp)), memoryKindOf(dtype)), dtype));
  }
  syncBlock(e_.code());
  return parts;
}

Val Team::total(Val x, ScalarOp combine, DType dtype) const {
  const int nearest = teams_.areInterleaved ? teams_.count() : 1;
  for (int bit = nearest; bit < std::min(nearest * teams_.members, kWarp); bit *= 2) {
    const Val other = shuffleXor(x, bit);
    // Min and Max tell 0 from -0 by order, so both partners must put the same value first.
    const bool isOrdered = isFloat(dtype) && (combine == ScalarOp::Min || combine == ScalarOp::Max);
    const Val isFirst = isOrdered ? equal(e_.thread() & bit, 0) : e_.code().integer(1, Kind::Bool);
    const Val first = select(isFirst, x, other);
    x = combined(combine, dtype, first, select(isFirst, other, x));
  }
  if (!teams_.spanWarps()) return x;
  const std::vector<Val> parts = fromEachWarp(x, e_.laneInWarp() < nearest, dtype);
  x = parts[0];
  for (const Val part : std::span(parts).subspan(1)) x = combined(combine, dtype, x, part);
  return x;
}

Team::Running Team::scan(Val x, ScalarOp combine, DType dtype) const {
  VMX_ASSERT(teams_.count() == 1);
  for (int distance = 1; distance < kWarp; distance *= 2) {
    const Val longer = combined(combine, dtype, shuffleUp(x, distance), x);
    x = select(e_.laneInWarp() < distance, x, longer);
  }
  const std::vector<Val> parts = fromEachWarp(x, equal(e_.laneInWarp(), kWarp - 1), dtype);
  Val total = neutralElement(e_.code(), combine, dtype);
  Val before = total;
  for (size_t warp = 0; warp < parts.size(); ++warp) {
    before = select(equal(e_.warp(), warp), total, before);
    total = combined(combine, dtype, total, parts[warp]);
  }
  return {combined(combine, dtype, before, x), total};
}

}  // namespace vmx::compiler::cuda
