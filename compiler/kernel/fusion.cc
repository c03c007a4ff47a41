// Walks the graph backwards, so that every reader of a value is known when its turn comes. A view costs nothing and is
// stored only when someone needs the memory. Elementwise work is stored when it would otherwise be done twice.

#include "compiler/kernel/fusion.h"

#include <algorithm>
#include <bit>
#include <ranges>

#include "compiler/ir/arithmetic.h"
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

IndexSet lastAxisOf(Value value) { return std::bit_floor(indicesOf(axesOf(value))); }

/// The axes of an operand whose entry in `index` moves with one of `axes`.
IndexSet axesMovingWith(const Index& index, IndexSet axes) {
  IndexSet moving = 0;
  for (size_t axis = 0; axis < index.size(); ++axis) {
    if ((index[axis].indices() & axes) != 0) moving |= indexBit(static_cast<int>(axis));
  }
  return moving;
}

/// A division by a multiple of the lanes is the same in all of them.
bool dividesInEachLane(Dim dim, IndexSet loops) {
  constexpr int64_t kMostLanes = 16;
  return std::ranges::any_of(divisionsOf(dim, loops), [](Dim division) {
    const Dim divisor = division.operands()[1];
    return !divisor.isConstant() || (divisor.constant() % kMostLanes != 0 && kMostLanes % divisor.constant() != 0);
  });
}

}  // namespace

int64_t depthGroupOf(const Op& op) {
  const auto* matmul = op.as<op::PackedMatMul>();
  const bool hasWords = matmul != nullptr ? matmul->block == 0 && (matmul->bits != 0 || op.operands[1].rank() == 4)
                                          : op.is<op::PackedConv>() && op.operands[1].rank() == 5;
  return hasWords ? 4 / bytesOf(op.operands[0].dtype()) : 1;
}

bool scattersInPlace(const Op& op) { return op.is<op::Scatter>() && op.operands[0].op().is<op::Renew>(); }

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
    if (op->is<op::Loop>()) findGrowingStates(*op);
    if (op->is<op::Concat>() && !growsInPlace(op->result())) placeParts(*op);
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
  if (scattersInPlace(op)) aliases_.insert(op.result());
  for (const Value& operand : op.operands) {
    if (op.is<op::Concat, op::Scatter, op::Sort, op::Compact>()) {
      read(op, operand, {.reader = &operand, .innermost = lastAxisOf(operand), .hasRigidLoops = !op.is<op::Concat>()});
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
  if (demand.inMemory ? keepsLayout(op) : op.is<op::Reshape>() && isCheaperStored(op, demand)) {
    stored_.insert(op.result());
    aliases_.insert(op.result());
    return readInMemory(op.operands[0]);
  }
  const bool repeated = repeatsElements(op) || (demand.repeated && !demand.inMemory);
  const IndexSet innermost = demand.inMemory ? lastAxisOf(op.result()) : demand.innermost;
  read(op, op.operands[0],
       {.reader = &op,
        .repeated = repeated,
        .depth = demand.inMemory ? 0 : demand.depth + 1,
        .innermost = axesMovingWith(sourceIndex(op, axesOf(op.result())), innermost),
        .isPartial =
            (demand.isPartial && !demand.inMemory) || !provablyAtMost(op.operands[0].count(), op.result().count())});
}

/// A reshape that merges axes has its readers divide to get them back. That costs more than a pass through memory,
/// unless the divisions cancel, or a nest can split its loops to match.
bool Fusion::isCheaperStored(const Op& reshape, const Demand& demand) const {
  const Value from = reshape.operands[0];
  const Value to = reshape.result();
  if (demand.innermost == 0) return false;
  if (!demand.hasRigidLoops && std::ranges::all_of(reshapeIndex(axesOf(from), from.shape(), to.shape()),
                                                   [](Dim at) { return divisionsOf(at, at.indices()).empty(); })) {
    return false;
  }
  DivisionSearch search = {
      .loops = demand.innermost, .skipsBroadcasts = demand.isPartial, .budget = kDeepestExpression};
  return divides(to, axesOf(to), search);
}

bool Fusion::divides(Value value, const Index& index, DivisionSearch& search) const {
  const IndexSet loops = search.loops;
  const Op& op = value.op();
  if (--search.budget < 0 || (indicesOf(index) & loops) == 0) return false;
  if (groups_.of(op) != nullptr || !(isView(op) || op.is<op::Map, op::Assert, op::Pad, op::Gather>())) {
    return dividesInEachLane(flatten(index, value.shape()), loops);
  }
  if (search.skipsBroadcasts && op.is<op::Reindex>() && !provablyAtMost(value.count(), op.operands[0].count()))
    return false;
  if (isView(op)) return divides(op.operands[0], sourceIndex(op, index), search);
  if (const auto* pad = op.as<op::Pad>()) {
    return dividesInEachLane(substituteIndices(pad->inside, index), loops) ||
           divides(op.operands[0], substituteIndices(pad->index, index), search);
  }
  return std::ranges::any_of(std::span(op.operands).subspan(op.is<op::Gather>() ? 1 : 0),
                             [&](Value operand) { return divides(operand, index, search); });
}

void Fusion::decideElementwise(const Op& op, const Demand& demand) {
  // A window would take many times the room of its image.
  const bool isWindow = op.is<op::Pad>() && op.result().rank() > op.operands[0].rank();
  const bool widens = isMap(op.result(), ScalarOp::Cast) && op.operands[0].dtype() == DType::BF16;
  const bool isCheap = isWindow || widens || indexOnlyCost_.contains(op.result());
  Demand how = demand;
  ++how.depth;
  if (demand.inMemory || isMap(op.result(), ScalarOp::Copy) ||
      (!isCheap && (demand.repeated || demand.depth > kDeepestExpression))) {
    stored_.insert(op.result());
    how = {.reader = &op, .innermost = lastAxisOf(op.result()), .hasRigidLoops = false};
  }
  std::span<const Value> operands = op.operands;
  if (op.is<op::Gather>()) readStrided(operands[0], tableIndex(op, axesOf(op.result())), kGathered, 0);
  if (const auto* pad = op.as<op::Pad>()) {
    // A window's kernel needs plain strides, which shuffled channels lack.
    if (isWindow && operands[0].op().is<op::Reshape>()) readInMemory(operands[0]);
    read(op, operands[0],
         {.reader = operands.data(), .repeated = true, .innermost = axesMovingWith(pad->index, how.innermost)});
  }
  for (const Value operand : operands.subspan(op.is<op::Gather, op::Pad>() ? 1 : 0)) read(op, operand, how);
}

void Fusion::decideGrouped(const Op& op, const Group& group) {
  if (op.result() == group.result()) stored_.insert(op.result());
  const auto chain = std::ranges::find_if(group.chains, [&](const Chain& c) { return c.places.contains(op.result()); });
  for (const Value& operand : op.operands) {
    if (groups_.of(operand.op()) == &group) continue;
    if (chain->head != &op) {
      read(op, operand, {.reader = &*chain, .innermost = lastAxisOf(operand)});
    } else if (op.is<op::PackedConv, op::PackedMatMul>() &&
               (operand.dtype() == DType::U8 || operand.dtype() == DType::I8)) {
      readInMemory(operand);  // its rows must be whole words
    } else if (op.is<op::PackedConv>() && &operand == op.operands.data()) {
      const Index at = axesOf(operand);
      const bool takesAnyLayout = depthGroupOf(op) == 1 && provablyAtMost(operand.size(-1), kFewChannels);
      readStrided(operand, at, indicesOf(at), takesAnyLayout ? 0 : at.back(), depthGroupOf(op));
    } else if (op.is<op::PackedConv>()) {
      readInMemory(operand);
    } else if (!op.is<op::MatMul, op::PackedMatMul>() || group.isAttention()) {
      read(op, operand, {.reader = &operand, .innermost = group.isAttention() ? 0 : lastAxisOf(operand)});
    } else if (&operand == op.operands.data()) {
      readStrided(operand, axesOf(operand), IndexSet{3} << (operand.rank() - 2), axesOf(operand).back(),
                  depthGroupOf(op));
    } else {
      const bool isPacked = op.is<op::PackedMatMul>() && op.as<op::PackedMatMul>()->bits != 16;
      read(op, operand, {.inMemory = isPacked, .reader = &operand});
    }
  }
}

void Fusion::read(const Op& user, Value value, Demand how) {
  Demand& demand = demands_[value];
  const bool fromInnerRegion = &groups_.regionOf(user) != &groups_.regionOf(value.op());
  if (how.inMemory) readInMemory(value);
  demand.repeated =
      demand.repeated || how.repeated || fromInnerRegion || (demand.reader != nullptr && demand.reader != how.reader);
  demand.hasRigidLoops = how.hasRigidLoops || (demand.reader != nullptr && demand.hasRigidLoops);
  demand.innermost |= how.innermost;
  demand.isPartial = demand.isPartial || how.isPartial;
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
    if (!read.contiguous.uses(position) && floorMod(offset->stride, read.depthGroup) != 0) return false;
  }
  return read.depthGroup == 1 || floorMod(address - read.contiguous, read.depthGroup) == 0;
}

void Fusion::readStrided(const Value& operand, const Index& index, IndexSet strided, Dim contiguous,
                         int64_t depthGroup) {
  const Place source = behindViews(operand, index);
  const StridedRead how = {source.index, strided & indicesOf(index), contiguous, depthGroup};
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
