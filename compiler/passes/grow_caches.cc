// An output that is an input with rows appended is a cache. The VM provides its memory with the old rows already in it
// (op::Extend), so kernels write only the new ones (op::Append), and all readers see a view of that memory. Caches of
// equal lengths are extended together and share one capacity, so that the layers of a decoder share their kernels.
//
// A sliding window also drops its oldest rows, before or after the new ones are appended. Its memory keeps them, and
// its output starts further on.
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

struct Cache {
  const Op* concat = nullptr;
  int input = 0;
  int axis = 0;
  /// The input's rows that come before those of the concat, and the concat's that come before the output's.
  Dim skipped;
  Dim dropped;

  Dim kept() const { return skipped + concat->operands[0].size(axis); }
  Dim length() const { return skipped + concat->result().size(axis); }
};

using Recogniser = std::optional<Cache> (*)(Value output);

/// Where a view starts in its operand, if it is a run of that one's positions along `axis`.
std::optional<Dim> startOf(Value view, int axis) {
  const Value whole = view.operand(0);
  if (whole.rank() != view.rank() || replaced(whole.shape(), axis, view.size(axis)) != view.shape())
    return std::nullopt;
  const Index& index = view.madeBy<op::Reindex>()->index;
  const Index at = axesOf(view);
  const Dim start = index[axis] - at[axis];
  return start.indices() == 0 && replaced(index, axis, at[axis]) == at ? std::optional(start) : std::nullopt;
}

std::optional<Cache> concatOfInput(Value value) {
  const auto* concat = value.madeBy<op::Concat>();
  if (concat == nullptr) return std::nullopt;
  const Value kept = value.operand(0);
  const bool isView = kept.op().is<op::Reindex>();
  const std::optional<Dim> start = isView ? startOf(kept, concat->axis) : Dim(0);
  const auto* input = (isView ? kept.operand(0) : kept).madeBy<op::Parameter>();
  if (!start || input == nullptr) return std::nullopt;
  return Cache{&value.op(), input->number, concat->axis, *start};
}

std::optional<Cache> growingCache(Value output) {
  const std::optional<Cache> cache = concatOfInput(output);
  return cache && cache->skipped == 0 && !cache->kept().isConstant() ? cache : std::nullopt;
}

std::optional<Cache> slidingCache(Value output) {
  const bool isView = output.op().is<op::Reindex>();
  std::optional<Cache> cache = concatOfInput(isView ? output.operand(0) : output);
  // The last samples of a stream are few, and better off as plain tensors.
  if (!cache || output.rank() < 3 || cache->axis + 1 == output.rank()) return std::nullopt;
  const std::optional<Dim> start = isView ? startOf(output, cache->axis) : Dim(0);
  if (!start || !provablyEqual(*start + output.size(cache->axis), cache->concat->result().size(cache->axis))) {
    return std::nullopt;
  }
  cache->dropped = *start;
  return cache->skipped + cache->dropped != 0 ? cache : std::nullopt;
}

bool leadsToCache(Value value, Recogniser recognise) {
  if (!value.op().is<op::If>()) return recognise(value).has_value();
  return std::ranges::any_of(value.op().regions,
                             [&](const Region& side) { return leadsToCache(side.results[value.number()], recognise); });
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
bool sinkOutputs(Graph& graph, Recogniser recognise) {
  std::unordered_set<const Op*> sunk;
  std::unordered_map<const Region*, std::vector<const Op*>> bySide;
  forEachBranch(graph.body(), [&](const Region& region) {
    for (const Op* output : ownOutputsOf(region)) {
      const Op& branch = output->operands[0].op();
      auto isCache = [&](Value result) { return leadsToCache(result, recognise); };
      if (!branch.is<op::If>() || std::ranges::none_of(branch.results(), isCache)) continue;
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
  Dim skipped;
};

class CacheFinder {
 public:
  std::unordered_map<const Op*, Member> byConcat;
  std::unordered_set<const Op*> outputs;

  void search(const Region& region, Recogniser recognise) {
    const auto older = static_cast<ptrdiff_t>(families_.size());
    for (const Op* output : ownOutputsOf(region)) {
      const std::optional<Cache> cache = recognise(output->operands[0]);
      if (!cache || byConcat.contains(cache->concat) || !regionHolds(region, cache->concat)) continue;
      Family& family = familyOf(*cache, older);
      byConcat[cache->concat] = {&family, static_cast<int>(family.types.size()), cache->skipped};
      outputs.insert(output);
      family.attributes.inputs.push_back(cache->input);
      family.attributes.outputs.push_back(output->as<op::Output>()->number);
      const Type& type = cache->concat->result().type();
      family.types.push_back({type.dtype, replaced(type.shape, cache->axis, family.attributes.binds[0])});
    }
  }

 private:
  static bool regionHolds(const Region& region, const Op* op) {
    return std::ranges::any_of(region.ops, [&](const auto& own) { return own.get() == op; });
  }

  Family& familyOf(const Cache& cache, ptrdiff_t older) {
    op::Extend wanted = {
        .axis = cache.axis, .kept = cache.kept(), .length = cache.length(), .dropped = cache.skipped + cache.dropped};
    auto sizesOf = [](const op::Extend& of) { return std::tie(of.axis, of.kept, of.length, of.dropped); };
    const auto known = std::find_if(families_.begin() + older, families_.end(), [&](const Family& family) {
      return sizesOf(family.attributes) == sizesOf(wanted);
    });
    if (known != families_.end()) return *known;
    wanted.binds = {cache.concat->graph->scope().newSymbol({.origin = "the capacity of a cache"})};
    return families_.emplace_back(Family{wanted});
  }

  std::deque<Family> families_;
};

void extendInPlace(Graph& graph, Recogniser recognise) {
  while (sinkOutputs(graph, recognise)) {
  }
  CacheFinder caches;
  forEachBranch(graph.body(), [&](const Region& region) { caches.search(region, recognise); });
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
    return slice(memory, axis, member->second.skipped, old.result().size(axis));
  };
  Rewriter::edit(graph, {.rule = append, .drops = [&](const Op& op) { return caches.outputs.contains(&op); }});
}

}  // namespace

void growCaches(Graph& graph) { extendInPlace(graph, growingCache); }
void slideCaches(Graph& graph) { extendInPlace(graph, slidingCache); }

}  // namespace vmx::compiler
