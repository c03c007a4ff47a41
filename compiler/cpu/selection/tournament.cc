#include "compiler/cpu/selection/tournament.h"

#include "compiler/codegen/elements.h"

namespace vmx::compiler {
namespace {

constexpr int kGroupBits = 4;
constexpr int kTournamentGroup = 1 << kGroupBits;
constexpr int64_t kMostLevels = 64 / kGroupBits;

Val leastLane(Val group) {
  return foldLanes(group, [](Val a, Val b) { return min(a, b); });
}

}  // namespace

Dim Tournament::bytesFor(Dim length, DType dtype) {
  // The levels above the leaves shrink geometrically, and each level is padded by up to two groups.
  return roundUp(length + floorDiv(length, kTournamentGroup - 1) + kMostLevels * 3 * kTournamentGroup,
                 kTournamentGroup) *
         bytesOf(dtype);
}

Tournament::Tournament(Evaluator& e, Dim length, DType dtype)
    : e_(e),
      length_(length),
      greatest_(neutralElement(e.code(), ScalarOp::Min, dtype)),
      levelOffsets_(e.code().stack(kMostLevels * bytesOf(Kind::I64))),
      top_(e.code().integer(0)),
      least_(greatest_) {}

Val Tournament::groupAt(Val offset) const { return load(nodeAt(offset), greatest_.kind(), kTournamentGroup); }

void Tournament::padLevel(Val offset, Val count) { store(nodeAt(offset + count), splat(greatest_, kTournamentGroup)); }

void Tournament::fill(int position, Expr key) {
  e_.forLanes({.position = position, .extent = length_, .lanes = kTournamentGroup}, {},
              [&](Val first) { store(nodeAt(first), splat(e_(key), kTournamentGroup)); });
  buildAboveLeaves();
}

void Tournament::fill(const std::function<Val(Val)>& key) {
  e_.code().loop(e_(length_), [&](Val position) {
    const Val value = key(position);
    store(nodeAt(position), value);
  });
  buildAboveLeaves();
}

void Tournament::buildAboveLeaves() {
  Code& code = e_.code();
  const Variable offset(code.integer(0));
  const Variable count(e_(length_));
  top_.set(0);
  code.loopWhile(
      [&] {
        padLevel(offset.get(), count.get());
        store(levelAt(top_.get()), offset.get());
        return count.get() > kTournamentGroup;
      },
      [&] {
        const Val below = offset.get();
        const Val groups = (count.get() + (kTournamentGroup - 1)) >> kGroupBits;
        const Val above = below + groups * kTournamentGroup;
        code.loop(groups, [&](Val group) {
          const Val winner = leastLane(groupAt(below + group * kTournamentGroup));
          store(nodeAt(above + group), winner);
        });
        offset.set(above);
        count.set(groups);
        top_.set(top_.get() + 1);
      });
  least_.set(leastLane(groupAt(offset.get())));
}

Val Tournament::take() {
  Code& code = e_.code();
  const Val top = top_.get();
  const Val least = least_.get();
  const Variable node(code.integer(0));
  code.loop(top + 1, [&](Val depth) {
    const Val first = node.get() * kTournamentGroup;
    const Val group = groupAt(load(levelAt(top - depth), Kind::I64) + first);
    node.set(first + countTrailingZeros(laneBits(equal(group, least))));
  });
  const Val position = node.get();

  // Whole groups are stored, so that the next load of one need not wait for the cache.
  least_.set(greatest_);
  code.loop(top + 1, [&](Val level) {
    const Val at = node.get();
    const Val offset = load(levelAt(level), Kind::I64) + (at & -kTournamentGroup);
    const Val lane = convert(at & (kTournamentGroup - 1), greatest_.kind());
    const Val replacement = least_.get();
    const Val group =
        select(equal(code.laneNumbers(kTournamentGroup, greatest_.kind()), lane), replacement, groupAt(offset));
    store(nodeAt(offset), group);
    least_.set(leastLane(group));
    node.set(at >> kGroupBits);
  });
  return position;
}

}  // namespace vmx::compiler
