// Two unknown sizes that meet in a broadcast give a size of their own. Often a later node requires it to be one of the
// two, as when a decoder adds a mask to its scores and then weighs its values with them. Checks run before the ops of
// their region, so that whole region may use the plain size, and the operand that has it is no longer a broadcast.

#include <algorithm>

#include "compiler/ir/rewrite.h"
#include "compiler/passes/passes.h"

namespace vmx::compiler {
namespace {

struct Pin {
  Dim broadcast;
  Dim size;
};

std::optional<Pin> pinOf(Dim condition) {
  condition = simplify(condition);
  for (int side = 0; condition.kind() == DimKind::Equal && side < 2; ++side) {
    const Pin pin = {condition.operands()[side], condition.operands()[1 - side]};
    if (pin.broadcast.kind() == DimKind::Broadcast && std::ranges::count(pin.broadcast.operands(), pin.size) != 0)
      return pin;
  }
  return std::nullopt;
}

/// How many ops in or below a region have a result whose shape depends on `atom`.
int64_t countUses(const Region& region, Dim atom) {
  int64_t uses = 0;
  forEachOp(region, [&](const Op& op) {
    for (const Value result : op.results()) {
      for (const Dim size : result.shape())
        forEachAtom(size, [&](const DimNode& part) { uses += Dim(part) == atom ? 1 : 0; });
    }
  });
  return uses;
}

}  // namespace

void pinBroadcasts(Graph& graph) {
  std::unordered_map<const Op*, std::vector<Pin>> pins;
  const auto apply = [&](const Region& region, Dim condition) {
    const std::optional<Pin> pin = pinOf(condition);
    if (!pin || !graph.scope().isKnownOnEntry(condition)) return;
    if (countUses(region, pin->broadcast) != countUses(graph.body(), pin->broadcast)) return;
    forEachOp(region, [&](const Op& op) {
      if (!op.is<op::Check>()) pins[&op].push_back(*pin);
    });
  };
  for (const Fact& fact : graph.scope().facts()) apply(graph.body(), fact.condition);
  forEachOp(graph.body(), [&](const Op& owner) {
    for (const Region& region : owner.regions) {
      for (const auto& op : region.ops) {
        if (const auto* check = op->as<op::Check>()) apply(region, check->condition);
      }
    }
  });
  if (pins.empty()) return;
  Rewriter::edit(graph, {.changeDim = [&](const Op& old, Dim dim) {
                   for (const Pin& pin : pins[&old]) dim = replaceAtom(simplify(dim), pin.broadcast, pin.size);
                   return dim;
                 }});
}

}  // namespace vmx::compiler
