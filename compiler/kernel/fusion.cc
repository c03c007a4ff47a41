// Walks the graph backwards, so that every reader of a value is known when its turn comes. A view costs nothing and is
// stored only when someone needs the memory. Elementwise work is stored when it would otherwise be done twice.

#include "compiler/kernel/fusion.h"

#include <algorithm>
#include <bit>
#include <ranges>

#include "compiler/kernel/expr.h"
#include "compiler/shape/proof.h"

namespace vmx::compiler {
namespace {

constexpr IndexSet kGathered = indexBit(position::kTemporary) - indexBit(position::kGathered);
constexpr int kDeepestExpression = 48;
constexpr int kCheapCost = 8;
/// A convolution reads an image with no more channels than this in any layout.
constexpr int64_t kFewChannels = 8;

bool isView(const Op& op) { return op.is<op::Reshape, op::Reindex>(); }

bool keepsLayout(const Op& view) {
  if (view.is<op::Reshape>()) return true;
  const Value from = view.operands[0];
  const Value to = view.result();
  return from.count() == to.count() &&
         flatten(view.as<op::Reindex>()->index, from.shape()) == flatten(axesOf(to), to.shape());
}

/// A broadcast along the last axes does not count: kernels take such work out of their inner loop.
bool repeatsElements(const Op& view) {
  const auto* reindex = view.as<op::Reindex>();
  if (reindex == nullptr) return false;
  Shape shape = view.result().shape();
  while (!shape.empty() && indicesOf(reindex->index) < indexBit(static_cast<int>(shape.size()) - 1)) shape.pop_back();
  return !provablyAtMost(elementCount(shape), view.operands[0].count());
}

}  // namespace

Index sourceIndex(const Op& view, const Index& at) {
  if (const auto* reindex = view.as<op::Reindex>()) return substituteIndices(reindex->index, at);
  return reshapeIndex(at, view.result().shape(), view.operands[0].shape());
}

Index tableIndex(const Op& gather, const Index& at) {
  const op::Gather& attributes = *gather.as<op::Gather>();
  Index index = substituteIndices(attributes.index, at);
  for (size_t k = 0; k < attributes.axes.size(); ++k) {
    const int axis = attributes.axes[k];
    index[axis] = gather.graph->scope().index(position::kGathered + static_cast<int>(k), gather.operands[0].size(axis));
  }
  return index;
}

Fusion::Fusion(const Graph& graph) : groups_(graph) {
  std::vector<const Op*> ops;
  forEachOp(graph.body(), [&](const Op& op) {
    ops.push_back(&op);
    noteCost(op);
    if (op.is<op::Output>()) outputs_.insert(op.operands[0]);
  });
  for (const Op* op : ops | std::views::reverse) decide(*op);
  for (const Op* op : ops | std::views::reverse) {
    if (op->is<op::Concat>()) placeParts(*op);
  }
}

Value Fusion::ownerOf(Value value) const {
  VMX_ASSERT(isStored(value));
  while (aliases_.contains(value)) value = value.operand(0);
  const auto part = parts_.find(value);
  return part != parts_.end() ? ownerOf(part->second.whole) : value;
}

void Fusion::noteCost(const Op& op) {
  const bool isLiteral = op.is<op::Constant>() && op.result().count() == 1;
  if (!isLiteral && !isView(op) && !op.is<op::Formula, op::Sizes, op::Map>()) return;
  int cost = op.is<op::Map>() ? 1 : 0;
  for (const Value operand : op.operands) {
    const auto known = indexOnlyCost_.find(operand);
    if (known == indexOnlyCost_.end()) return;
    cost += known->second;
  }
  if (cost <= kCheapCost) indexOnlyCost_[op.result()] = cost;
}

void Fusion::decide(const Op& op) {
  if (const Group* group = groups_.of(op)) return decideGrouped(op, *group);
  if (isView(op)) return decideView(op, demands_[op.result()]);
  if (op.is<op::Formula, op::Sizes, op::Map, op::Assert, op::Pad, op::Gather>()) {
    return decideElementwise(op, demands_[op.result()]);
  }
  for (const Value result : op.results()) stored_.insert(result);
  if (op.is<op::Append>()) {
    aliases_.insert(op.result());
    return read(op, op.operands[1], {.reader = &op});
  }
  for (const Value& operand : op.operands) {
    if (op.is<op::Concat, op::Scatter, op::Sort, op::Compact>()) {
      read(op, operand, {.reader = &operand});
    } else if (op.is<op::Nms>()) {
      read(op, operand, {.reader = &op});  // the edges of a box are read together
    } else {
      readInMemory(operand);
    }
  }
  for (const Region& region : op.regions) {
    for (const Value result : region.results) readInMemory(result);
  }
}

void Fusion::decideView(const Op& op, const Demand& demand) {
  if (!demand.inMemory && demand.reader == nullptr) return;  // its readers address its operand themselves
  if (demand.inMemory) stored_.insert(op.result());
  if (demand.inMemory && keepsLayout(op)) {
    aliases_.insert(op.result());
    return readInMemory(op.operands[0]);
  }
  const bool repeated = repeatsElements(op) || (demand.repeated && !demand.inMemory);
  read(op, op.operands[0], {.reader = &op, .repeated = repeated, .depth = demand.inMemory ? 0 : demand.depth + 1});
}

void Fusion::decideElementwise(const Op& op, const Demand& demand) {
  const bool isCheap = indexOnlyCost_.contains(op.result());
  Demand how = {.reader = demand.reader, .repeated = demand.repeated, .depth = demand.depth + 1};
  if (demand.inMemory || (!isCheap && (demand.repeated || demand.depth > kDeepestExpression))) {
    stored_.insert(op.result());
    how = {.reader = &op};
  }
  std::span<const Value> operands = op.operands;
  if (op.is<op::Gather>()) readStrided(operands[0], tableIndex(op, axesOf(op.result())), kGathered, 0);
  if (op.is<op::Pad>()) read(op, operands[0], {.reader = operands.data(), .repeated = true});
  for (const Value operand : operands.subspan(op.is<op::Gather, op::Pad>() ? 1 : 0)) read(op, operand, how);
}

void Fusion::decideGrouped(const Op& op, const Group& group) {
  if (op.result() == group.result()) stored_.insert(op.result());
  const auto chain = std::ranges::find_if(group.chains, [&](const Chain& c) { return c.places.contains(op.result()); });
  for (const Value& operand : op.operands) {
    if (groups_.of(operand.op()) == &group) continue;
    if (chain->head != &op) {
      read(op, operand, {.reader = &*chain});
    } else if (op.is<op::PackedConv, op::PackedMatMul>() && operand.dtype() == DType::U8) {
      readInMemory(operand);  // its rows must be whole words
    } else if (op.is<op::PackedConv>() && &operand == op.operands.data()) {
      const Index at = axesOf(operand);
      readStrided(operand, at, indicesOf(at), provablyAtMost(operand.size(-1), kFewChannels) ? 0 : at.back());
    } else if (op.is<op::PackedConv>()) {
      readInMemory(operand);
    } else if (!op.is<op::MatMul, op::PackedMatMul>() || group.isAttention()) {
      read(op, operand, {.reader = &operand});
    } else if (&operand == op.operands.data()) {
      readStrided(operand, axesOf(operand), IndexSet{3} << (operand.rank() - 2), axesOf(operand).back());
    } else {
      read(op, operand, {.inMemory = op.is<op::PackedMatMul>(), .reader = &operand});
    }
  }
}

void Fusion::read(const Op& user, Value value, Demand how) {
  Demand& demand = demands_[value];
  const bool fromInnerRegion = &groups_.regionOf(user) != &groups_.regionOf(value.op());
  if (how.inMemory) readInMemory(value);
  demand.repeated =
      demand.repeated || how.repeated || fromInnerRegion || (demand.reader != nullptr && demand.reader != how.reader);
  demand.reader = how.reader;
  demand.depth = std::max(demand.depth, how.depth);
}

void Fusion::readInMemory(Value value) {
  demands_[value].inMemory = true;
  neededWhole_.insert(value);
}

Fusion::Place Fusion::behindViews(Value value, const Index& index) const {
  Index at = index;
  for (; isView(value.op()) && groups_.of(value.op()) == nullptr; value = value.operand(0)) {
    at = sourceIndex(value.op(), at);
  }
  return {value, at};
}

bool Fusion::fits(Value value, const StridedRead& read) const {
  const Dim address = offsetOf(value, read.index);
  for (IndexSet rest = read.strided; rest != 0; rest &= rest - 1) {
    const int position = std::countr_zero(rest);
    const std::optional<Linear> offset = linearIn(address, position);
    if (!offset || offset->stride.indices() != 0 || (read.contiguous.uses(position) && offset->stride != 1)) {
      return false;
    }
  }
  return true;
}

void Fusion::readStrided(const Value& operand, const Index& index, IndexSet strided, Dim contiguous) {
  const Place source = behindViews(operand, index);
  const StridedRead how = {source.index, strided & indicesOf(index), contiguous};
  if (!fits(source.whole, how)) return readInMemory(operand);
  addressedThroughViews_.insert(&operand);
  demands_[source.whole].inMemory = true;
  stridedReads_[source.whole].push_back(how);
}

Address Fusion::firstOperandAt(const Op& op, const Index& index) const {
  const Value& operand = op.operands[0];
  const Place source = addressedThroughViews_.contains(&operand) ? behindViews(operand, index) : Place{operand, index};
  return {source.whole, offsetOf(source.whole, source.index)};
}

}  // namespace vmx::compiler
