#include "compiler/ir/control.h"

#include <algorithm>

#include "compiler/ir/failure.h"
#include "compiler/shape/proof.h"

namespace vmx::compiler {
namespace {

/// The shapes of the values one after another, and then the sizes.
Shape allSizes(const std::vector<Value>& values, const std::vector<Dim>& sizes) {
  Shape all;
  for (const Value value : values) all = join(all, value.shape());
  return join(all, simplify(sizes));
}

/// The types of `values`, with shapes that are taken off the front of `sizes`.
std::vector<Type> takeTypes(const std::vector<Value>& values, Shape& sizes) {
  std::vector<Type> types;
  for (const Value value : values) {
    types.push_back({value.dtype(), slice(sizes, 0, value.rank())});
    sizes = slice(sizes, value.rank());
  }
  return types;
}

Shape symbolsBoundIn(const Region& region) {
  Shape bound;
  for (const auto& op : region.ops) bound = join(bound, boundSymbols(op->attributes));
  return bound;
}

bool usesAny(Dim dim, const Shape& symbols) {
  Shape used;
  collectSymbols(dim, used);
  return std::ranges::find_first_of(used, symbols) != used.end();
}

/// Takes every size of the state to be the same in all turns, and builds the body anew until no more of them vary.
class LoopBuilder {
 public:
  LoopBuilder(Graph& graph, const Bundle& first, const LoopBody& body)
      : graph_(graph), first_(first), body_(body), start_(allSizes(first.values, first.sizes)), current_(start_) {}

  LoopResult build(std::optional<Dim> limit, Dim starts) {
    Region region;
    try {
      for (bool isSettled = false; !isSettled;) {
        region = graph_.buildRegion([&](Region& open) { isSettled = fill(open); }, turn_);
      }
    } catch (Failure& failure) {
      failure.forget(join(join(current_, loop_.binds), Shape{turn_}));
      throw;
    }

    loop_.condition = both(limit ? isLess(turn_, *limit) : 1, goesOn_ == 1 ? starts : carryCondition(region, starts));
    const Dim turns = limit && goesOn_ == 1 ? select(starts, max(*limit, 0), 0) : turn_;
    LoopResult result = {.state = {.sizes = current_}};
    std::vector<Type> types = takeTypes(first_.values, result.state.sizes);
    for (const Type& row : rows_) types.push_back({row.dtype, join(Shape{turns}, row.shape)});

    std::vector<Region> regions;
    regions.push_back(std::move(region));
    const std::vector<Value> values = graph_.addOp(loop_, first_.values, types, std::move(regions)).results();
    const auto firstStack = values.begin() + std::ssize(first_.values);
    result.state.values.assign(values.begin(), firstStack);
    result.stacks.assign(firstStack, values.end());
    return result;
  }

 private:
  /// False if a size varies that was taken not to.
  bool fill(Region& region) {
    Bundle state = {.sizes = current_};
    for (Type& type : takeTypes(first_.values, state.sizes)) {
      state.values.push_back(graph_.add(op::Parameter{static_cast<int>(state.values.size())}, {}, std::move(type)));
    }
    const Turn turn = body_(turn_, state);
    const Shape next = allSizes(turn.state.values, turn.state.sizes);
    VMX_ASSERT(next.size() == start_.size());
    bool isSettled = true;
    for (size_t i = 0; i < next.size(); ++i) {
      if (current_[i] != start_[i] || next[i] == start_[i]) continue;
      current_[i] = newSymbol(graph_);
      isSettled = false;
    }
    if (!isSettled) return false;

    goesOn_ = turn.goesOn;
    carry(region, turn_, 0, turn_ + 1);
    for (size_t i = 0; i < next.size(); ++i) {
      if (current_[i] != start_[i]) carry(region, current_[i], start_[i], next[i]);
    }
    region.results = turn.state.values;
    const Shape varying = join(loop_.binds, symbolsBoundIn(region));
    for (const Value row : turn.rows) stack(region, row, varying);
    return true;
  }

  void carry(Region& region, Dim symbol, Dim initial, Dim next) {
    loop_.binds.push_back(symbol);
    loop_.initial.push_back(initial);
    region.sizes.push_back(next);
  }

  Dim carryCondition(Region& region, Dim starts) {
    const Dim symbol = newSymbol(graph_, {0, 1});
    carry(region, symbol, starts, goesOn_);
    return symbol;
  }

  void stack(Region& region, Value row, const Shape& varying) {
    Shape shape = row.shape();
    Dim isSame = 1;
    for (Dim& size : shape) {
      if (!usesAny(size, varying)) continue;
      const Dim before = newSymbol(graph_);
      carry(region, before, 0, size);
      isSame = both(isSame, isEqual(before, size));
      size = before;
    }
    graph_.require(either(isEqual(turn_, 0), isSame),
                   {"a scan output has shape {} in turn {}, but had {} before", row.shape(), turn_, shape});
    region.results.push_back(row);
    // A check in the body, which a loop of no turns never runs, may be all that keeps a size from being negative.
    for (Dim& size : shape) size = max(size, 0);
    rows_.push_back({row.dtype(), shape});
  }

  Graph& graph_;
  const Bundle& first_;
  const LoopBody& body_;
  const Shape start_;
  Shape current_;
  Dim turn_ = newSymbol(graph_);
  Dim goesOn_;
  op::Loop loop_;
  std::vector<Type> rows_;
};

}  // namespace

Dim newSymbol(Graph& graph, Interval range) {
  return graph.scope().newSymbol({.origin = graph.origins().front()->label, .range = range});
}

Dim readNumber(Value number, Interval range) {
  const Dim symbol = newSymbol(number.graph(), range);
  number.graph().addOp(op::Read{{symbol}}, {number}, {});
  return symbol;
}

Bundle joinBranches(Graph& graph, Dim condition, Region first, Region second) {
  const Shape a = allSizes(first.results, std::exchange(first.sizes, {}));
  const Shape b = allSizes(second.results, std::exchange(second.sizes, {}));
  VMX_ASSERT(a.size() == b.size());
  const Shape inner = symbolsBoundIn(first);
  op::If branch = {.condition = condition};
  // Sizes that are the same as each other in both branches stay so.
  auto symbolFor = [&](Dim x, Dim y) {
    for (size_t k = 0; k < branch.binds.size(); ++k) {
      if (first.sizes[k] == x && second.sizes[k] == y) return branch.binds[k];
    }
    first.sizes.push_back(x);
    second.sizes.push_back(y);
    const Interval range = {std::max<int64_t>(std::min(intervalOf(x).min, intervalOf(y).min), 0),
                            std::max(intervalOf(x).max, intervalOf(y).max)};
    return branch.binds.emplace_back(newSymbol(graph, range));
  };
  Bundle joined;
  for (size_t i = 0; i < a.size(); ++i) {
    // Memory may be laid out for a shared size before the branches have checked it.
    const bool isShared = a[i] == b[i] && !usesAny(a[i], inner) && provablyNonNegative(a[i]);
    joined.sizes.push_back(isShared ? a[i] : symbolFor(a[i], b[i]));
  }

  std::vector<Type> types = takeTypes(first.results, joined.sizes);
  std::vector<Region> regions;
  regions.push_back(std::move(first));
  regions.push_back(std::move(second));
  joined.values = graph.addOp(std::move(branch), {}, std::move(types), std::move(regions)).results();
  return joined;
}

LoopResult loop(Graph& graph, std::optional<Dim> limit, Dim starts, const Bundle& first, const LoopBody& body) {
  return LoopBuilder(graph, first, body).build(limit, starts);
}

}  // namespace vmx::compiler
