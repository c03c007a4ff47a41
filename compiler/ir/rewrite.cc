#include "compiler/ir/rewrite.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <unordered_set>

namespace vmx::compiler {
namespace {

class Liveness {
 public:
  explicit Liveness(const Region& body) {
    forEachOp(body, [&](const Op& op) {
      live.resize(std::max<size_t>(live.size(), op.id + 1));
      if (!op.is<op::If>()) return;
      for (const Value result : op.results()) unused.insert(result);
    });
    mark(body);
  }

  std::vector<bool> live;
  std::unordered_set<Value> unused;

 private:
  void mark(const Region& region) {
    for (const auto& op : region.ops | std::views::reverse) {
      const bool bindsUsed =
          std::ranges::any_of(boundSymbols(op->attributes), [&](Dim symbol) { return symbols_.contains(symbol); });
      if (!live[op->id] && !op->hasEffect() && !bindsUsed) continue;
      live[op->id] = true;
      for (const Value operand : op->operands) use(operand);
      forEachDim(*op, [&](Dim dim) { use(dim); });
      for (const Region& inner : op->regions) {
        for (const Value result : op->results()) {
          if (!unused.contains(result)) use(inner.results[result.number()]);
        }
        mark(inner);
      }
    }
  }

  void use(Value value) {
    live[value.op().id] = true;
    unused.erase(value);
  }

  void use(Dim dim) {
    if (dim.isConstant() || !symbols_.insert(dim).second) return;
    forEachAtom(dim, [&](const DimNode& atom) { symbols_.emplace(atom); });
  }

  std::unordered_set<Dim> symbols_;  // and the expressions that they were found in
};

}  // namespace

Rewriter::Rewriter(Graph& graph, const Edits& edits, bool dropDead, const Region& old) : graph_(graph), edits_(edits) {
  if (!dropDead) return;
  Liveness liveness(old);
  live_ = std::move(liveness.live);
  unused_ = std::move(liveness.unused);
}

void Rewriter::edit(Graph& graph, const Edits& edits) {
  const Edits none;
  for (const Edits* applied : {&edits, &none}) {
    const Region old = graph.takeBody();
    Rewriter(graph, *applied, applied == &none, old).rebuildOps(old);
  }
  graph.setOrigins({});
}

std::unique_ptr<Graph> Rewriter::copy(const Graph& original) {
  std::unique_ptr<Graph> graph = original.sibling();
  const Edits none;
  Rewriter(*graph, none, false, original.body()).rebuildOps(original.body());
  graph->setOrigins({});
  return graph;
}

void Rewriter::rebuildOps(const Region& old) {
  for (const bool statics : {true, false}) {
    for (const auto& op : old.ops) {
      if (op->isStatic == statics && (live_.empty() || live_[op->id])) rebuild(*op);
    }
  }
}

void Rewriter::rebuild(const Op& old) {
  if (const auto* check = old.as<op::Check>(); check != nullptr && simplify(check->condition) == 1) return;
  if (edits_.drops && edits_.drops(old)) return;
  std::vector<Value> results = old.results();
  std::erase_if(results, [&](Value result) { return unused_.contains(result); });
  std::vector<Value> operands;
  operands.reserve(old.operands.size());
  for (const Value operand : old.operands) operands.push_back(values_.at(operand));
  std::vector<Region> regions;
  regions.reserve(old.regions.size());
  for (const Region& inner : old.regions) {
    regions.push_back(graph_.buildRegion([&](Region& region) {
      rebuildOps(inner);
      if (edits_.atEnd) edits_.atEnd(inner, *this);
      for (const Value result : results) region.results.push_back(values_.at(inner.results[result.number()]));
      region.sizes = simplify(inner.sizes);
    }));
  }

  Attributes attributes = old.attributes;
  std::vector<Type> types;
  types.reserve(results.size());
  for (const Value result : results) types.push_back(result.type());
  if (edits_.changeDim) {
    const auto change = [&](Dim& dim) { dim = edits_.changeDim(old, dim); };
    forEachDim(attributes, change);
    for (Type& type : types) std::ranges::for_each(type.shape, change);
  }

  graph_.setOrigins(old.origins);
  if (old.types.size() == 1 && regions.empty() && boundSymbols(old.attributes).empty()) {
    const Value rebuilt = graph_.add(std::move(attributes), std::move(operands), std::move(types[0]));
    const Value replacement = edits_.rule ? edits_.rule(old, rebuilt, *this) : Value();
    values_[old.result()] = replacement ? replacement : rebuilt;
    return;
  }
  const Op& rebuilt = graph_.addOp(std::move(attributes), std::move(operands), std::move(types), std::move(regions));
  for (int i = 0; i < std::ssize(results); ++i) values_[results[i]] = rebuilt.result(i);
}

std::vector<Value> copyStatic(const std::vector<Value>& values, Graph& into) {
  std::map<uint32_t, const Op*> needed;
  for (std::vector<Value> pending = values; !pending.empty();) {
    const Op& op = pending.back().op();
    pending.pop_back();
    VMX_ASSERT(op.isStatic);
    if (needed.emplace(op.id, &op).second) pending.insert(pending.end(), op.operands.begin(), op.operands.end());
  }

  std::unordered_map<Value, Value> copies;
  auto copiesOf = [&](std::vector<Value> originals) {
    for (Value& value : originals) value = copies.at(value);
    return originals;
  };
  for (const auto& [id, op] : needed) {
    Attributes attributes = op->attributes;
    forEachDim(attributes, [&](Dim& dim) {
      dim = substitute(dim, [&](const DimNode& index) { return into.scope().index(index.number, index.operands[0]); });
    });
    into.setOrigins(op->origins);
    const Op& copy = into.addOp(std::move(attributes), copiesOf(op->operands), op->types);
    for (const Value result : op->results()) copies[result] = copy.result(result.number());
  }
  return copiesOf(values);
}

Users::Users(const Graph& graph) {
  forEachOp(graph.body(), [&](const Op& op) {
    std::unordered_set<Value> inner;
    for (const Region& region : op.regions) {
      forEachOp(region, [&](const Op& held) {
        for (const Value result : held.results()) inner.insert(result);
      });
      for (const Value result : region.results) inner.erase(result);
    }
    forEachUse(op, [&](Value value) {
      if (inner.contains(value)) return;
      std::vector<const Op*>& users = users_[value];
      if (users.empty() || users.back() != &op) users.push_back(&op);
    });
  });
}

const std::vector<const Op*>& Users::of(Value value) const {
  static const std::vector<const Op*> kNone;
  const auto found = users_.find(value);
  return found != users_.end() ? found->second : kNone;
}

}  // namespace vmx::compiler
