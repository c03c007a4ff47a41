// An output that is an input with rows appended is a cache. The VM provides its memory with the old rows already in it
// (op::Extend), so kernels write only the new ones (op::Append), and all readers see a view of that memory. Caches of
// equal lengths are extended together and share one capacity, so that the layers of a decoder share their kernels.
//
// A merged export computes its caches in a branch. Its outputs are first moved into the branches.

#include <algorithm>
#include <deque>
#include <unordered_set>

#include "compiler/ir/rewrite.h"
#include "compiler/ir/views.h"
#include "compiler/passes/passes.h"
#include "compiler/shape/proof.h"

namespace vmx::compiler {
namespace {

/// The input that a value starts with, if the value is a cache.
std::optional<int> pastOf(Value value) {
  const auto* concat = value.madeBy<op::Concat>();
  if (concat == nullptr) return std::nullopt;
  const Value kept = value.operand(0);
  Value past = kept;
  if (const auto* view = kept.madeBy<op::Reindex>()) {
    past = kept.operand(0);
    if (view->index != axesOf(kept) || replaced(past.shape(), concat->axis, kept.size(concat->axis)) != kept.shape()) {
      return std::nullopt;
    }
  }
  const auto* input = past.madeBy<op::Parameter>();
  return input != nullptr && !kept.size(concat->axis).isConstant() ? std::optional(input->number) : std::nullopt;
}

bool leadsToCache(Value value) {
  if (!value.op().is<op::If>()) return pastOf(value).has_value();
  return std::ranges::any_of(value.op().regions,
                             [&](const Region& side) { return leadsToCache(side.results[value.number()]); });
}

/// Visits the regions that run at most once. A parameter that is in reach there is an input of the function.
void forEachBranch(const Region& region, const std::function<void(const Region&)>& visit) {
  visit(region);
  for (const auto& op : region.ops) {
    if (!op->is<op::If>()) continue;
    for (const Region& side : op->regions) forEachBranch(side, visit);
  }
}

/// The outputs in a region whose values are made in it too.
std::vector<const Op*> ownOutputsOf(const Region& region) {
  std::unordered_set<const Op*> seen;
  std::vector<const Op*> outputs;
  for (const auto& op : region.ops) {
    seen.insert(op.get());
    if (op->is<op::Output>() && seen.contains(&op->operands[0].op()) &&
        op->as<op::Output>()->rank == op->operands[0].rank()) {
      outputs.push_back(op.get());
    }
  }
  return outputs;
}

/// Moves the outputs that a branch with a cache gives into its sides. False if there are none.
bool sinkOutputs(Graph& graph) {
  std::unordered_set<const Op*> sunk;
  std::unordered_map<const Region*, std::vector<const Op*>> bySide;
  forEachBranch(graph.body(), [&](const Region& region) {
    for (const Op* output : ownOutputsOf(region)) {
      const Op& branch = output->operands[0].op();
      if (!branch.is<op::If>() || std::ranges::none_of(branch.results(), leadsToCache)) continue;
      sunk.insert(output);
      for (const Region& side : branch.regions) bySide[&side].push_back(output);
    }
  });
  if (sunk.empty()) return false;
  const auto addOutputs = [&](const Region& side, const Rewriter& rewriter) {
    for (const Op* output : bySide[&side]) {
      graph.setOrigins(output->origins);
      graph.addOp(output->attributes, {rewriter(side.results[output->operands[0].number()])}, {});
    }
  };
  Rewriter::edit(graph, {.drops = [&](const Op& op) { return sunk.contains(&op); }, .atEnd = addOutputs});
  return true;
}

/// The caches of a region that are extended together.
struct Family {
  op::Extend attributes;
  std::vector<Type> types;
  const Op* extend = nullptr;  // once it is added
};

struct Member {
  Family* family;
  int number;
};

class CacheFinder {
 public:
  std::unordered_map<const Op*, Member> byConcat;
  std::unordered_set<const Op*> outputs;

  void search(const Region& region) {
    const auto older = static_cast<ptrdiff_t>(families_.size());
    for (const Op* output : ownOutputsOf(region)) {
      const Value cache = output->operands[0];
      const std::optional<int> past = pastOf(cache);
      if (!past || byConcat.contains(&cache.op())) continue;
      Family& family = familyOf(cache, older);
      byConcat[&cache.op()] = {&family, static_cast<int>(family.types.size())};
      outputs.insert(output);
      family.attributes.inputs.push_back(*past);
      family.attributes.outputs.push_back(output->as<op::Output>()->number);
      family.types.push_back(
          {cache.dtype(), replaced(cache.shape(), family.attributes.axis, family.attributes.binds[0])});
    }
  }

 private:
  Family& familyOf(Value cache, ptrdiff_t older) {
    const int axis = cache.madeBy<op::Concat>()->axis;
    const Dim kept = cache.operand(0).size(axis);
    const auto known = std::find_if(families_.begin() + older, families_.end(), [&](const Family& family) {
      const op::Extend& other = family.attributes;
      return other.axis == axis && other.kept == kept && other.length == cache.size(axis);
    });
    if (known != families_.end()) return *known;
    const Dim capacity = cache.graph().scope().newSymbol({.origin = "the capacity of a cache"});
    return families_.emplace_back(
        Family{{.axis = axis, .kept = kept, .length = cache.size(axis), .binds = {capacity}}});
  }

  std::deque<Family> families_;
};

}  // namespace

void growCaches(Graph& graph) {
  while (sinkOutputs(graph)) {
  }
  CacheFinder caches;
  forEachBranch(graph.body(), [&](const Region& region) { caches.search(region); });
  if (caches.outputs.empty()) return;

  const auto append = [&](const Op& old, Value, const Rewriter& rewriter) {
    const auto member = caches.byConcat.find(&old);
    if (member == caches.byConcat.end()) return Value();
    Family& family = *member->second.family;
    if (family.extend == nullptr) family.extend = &graph.addOp(family.attributes, {}, family.types);
    Value memory = family.extend->result(member->second.number);
    const int axis = family.attributes.axis;
    Dim end = family.attributes.kept;
    for (const Value rows : std::span(old.operands).subspan(1)) {
      memory = graph.add(op::Append{axis, end}, {memory, rewriter(rows)}, memory.type());
      end = end + rows.size(axis);
    }
    return slice(memory, axis, 0, family.attributes.length);
  };
  Rewriter::edit(graph, {.rule = append, .drops = [&](const Op& op) { return caches.outputs.contains(&op); }});
}

}  // namespace vmx::compiler
