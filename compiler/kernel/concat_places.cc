// A part of a concat that lies in memory anyway is given its place in the concat's result, so that nothing copies it.
// Its kernel stores there and its other readers load from there, which they can unless they need it in one piece. Outer
// concats come first, so that a part of a part knows where it ends up.

#include <algorithm>

#include "compiler/kernel/fusion.h"

namespace vmx::compiler {
namespace {

bool hasSizesKnownOnEntry(Value value) {
  return std::ranges::all_of(value.shape(), [&](Dim size) { return value.graph().scope().isKnownOnEntry(size); });
}

}  // namespace

Dim Fusion::offsetOf(Value value, const Index& index) const {
  const auto part = parts_.find(value);
  if (part == parts_.end()) return flatten(index, value.shape());
  return offsetOf(part->second.whole, substituteIndices(part->second.index, index));
}

void Fusion::findGrowingStates(const Op& loop) {
  const Region& body = loop.regions[0];
  for (size_t k = 0; k < loop.operands.size(); ++k) {
    const Value next = ownerOf(body.results[k]);
    const auto* concat = next.madeBy<op::Concat>();
    if (concat == nullptr || &groups_.regionOf(next.op()) != &body ||
        elementCount(slice(next.shape(), 0, concat->axis)) != 1) {
      continue;
    }
    const Value state = next.operand(0);
    const auto* parameter = state.madeBy<op::Parameter>();
    if (parameter == nullptr || parameter->number != static_cast<int>(k) || &groups_.regionOf(state.op()) != &body)
      continue;
    // Growing may move the state, so nothing else may hold its address.
    auto holdsState = [&](Value value) { return isStored(value) && ownerOf(value) == state; };
    bool isHeld = std::ranges::count_if(body.results, [&](Value result) { return ownerOf(result) == next; }) > 1;
    forEachOp(body, [&](const Op& op) {
      if (!op.regions.empty()) forEachUse(op, [&](Value value) { isHeld = isHeld || holdsState(value); });
    });
    if (isHeld) continue;
    growing_.insert(next);
    operandsInPlace_.insert(next.op().operands.data());
  }
}

void Fusion::placeParts(const Op& concat) {
  const Value whole = concat.result();
  // Its memory is needed from the first part on, so its size must be known by then.
  if (!hasSizesKnownOnEntry(whole) || outputs_.contains(whole)) return;
  const int axis = concat.as<op::Concat>()->axis;
  Dim start = 0;
  for (const Value& operand : concat.operands) {
    std::vector<const Op*> views;
    Value part = operand;
    for (; !isStored(part) && part.op().is<op::Reshape, op::Reindex>(); part = part.operand(0)) {
      views.insert(views.begin(), &part.op());
    }
    std::optional<Index> place = axesOf(part);
    for (const Op* view : views) place = place ? placeAfterView(*view, *place) : std::nullopt;
    if (place && isMovable(part) && &groups_.regionOf(part.op()) == &groups_.regionOf(concat) &&
        tryToPlace(part, {whole, replaced(*place, axis, start + (*place)[axis])})) {
      operandsInPlace_.insert(&operand);
    }
    start = start + operand.size(axis);
  }
}

bool Fusion::isMovable(Value value) const {
  const Op& op = value.op();
  return isStored(value) && !neededWhole_.contains(value) && !parts_.contains(value) && !aliases_.contains(value) &&
         hasSizesKnownOnEntry(value) &&
         (groups_.of(op) != nullptr || op.is<op::Map, op::Pad, op::Gather, op::Reindex, op::Concat>());
}

bool Fusion::tryToPlace(Value part, Place place) {
  parts_[part] = std::move(place);
  Index at = axesOf(part);
  const auto innermost = std::ranges::find_if(at.rbegin(), at.rend(), [](Dim index) { return index != 0; });
  const StridedRead own = {at, indicesOf(at), innermost != at.rend() ? *innermost : 0};
  auto stillFits = [&](const StridedRead& read) { return fits(part, read); };
  if (stillFits(own) && std::ranges::all_of(stridedReads_[part], stillFits)) return true;
  parts_.erase(part);
  return false;
}

}  // namespace vmx::compiler
