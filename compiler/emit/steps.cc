#include "compiler/emit/steps.h"

#include <algorithm>
#include <map>

#include "compiler/kernel/cell.h"
#include "compiler/kernel/pipeline.h"

namespace vmx::compiler {
namespace {

/// Whether kernels fill the op's results.
bool isComputed(const Op& op, const Fusion& fusion) {
  if (op.types.empty() || !op.regions.empty() || op.is<op::Parameter, op::Constant, op::Extend, op::Renew>())
    return false;
  return fusion.isStored(op.result()) && !fusion.isAlias(op.result());
}

class RegionPlanner {
 public:
  RegionPlanner(const Region& region, const Fusion& fusion, const Target& target, ExprPool& pool)
      : region_(region), fusion_(fusion), target_(target), pool_(pool) {}

  RegionPlan run(const Op* loop) {
    size_t binders = 0;
    for (const auto& op : region_.ops) {
      const std::span<const Dim> bound = boundSymbols(op->attributes);
      if (!bound.empty()) ++binders;
      for (const Dim symbol : bound) phases_[symbol] = binders;
    }
    listSteps();
    for (size_t k = 0; loop != nullptr && k < loop->operands.size(); ++k) {
      const Value owner = fusion_.ownerOf(region_.results[k]);
      if (phaseAtBirth_.contains(owner)) plan_.carried.emplace(owner, k);
    }
    if (loop != nullptr && target_.hasCellsFor(weightBytes())) joinCells(*loop);
    pipeSteps();
    placeValues();
    return std::move(plan_);
  }

 private:
  /// How many of the region's ops that bind symbols must have run before `dims` are known.
  size_t phaseOf(const std::vector<Dim>& dims) const {
    if (phases_.empty()) return 0;
    std::vector<Dim> symbols;
    for (const Dim dim : dims) collectSymbols(dim, symbols);
    size_t phase = 0;
    for (const Dim symbol : symbols) {
      if (const auto bound = phases_.find(symbol); bound != phases_.end()) phase = std::max(phase, bound->second);
    }
    return phase;
  }

  /// Checks run as early as they can, since an arena is sized for later values, which rely on them.
  void listSteps() {
    std::multimap<size_t, const Op*> checks;
    for (const auto& op : region_.ops) {
      if (const auto* check = op->as<op::Check>()) {
        checks.emplace(phaseOf(join(check->failure.values, Shape{check->condition})), op.get());
      }
    }
    auto addChecks = [&](size_t phase) {
      for (auto [check, end] = checks.equal_range(phase); check != end; ++check) plan_.steps.push_back({check->second});
    };

    size_t phase = 0;
    addChecks(phase);
    for (const auto& op : region_.ops) {
      if (isComputed(*op, fusion_)) {
        plan_.steps.push_back({op.get(), op->is<op::Invoke>() ? std::vector<Launch>() : lower(*op, fusion_, pool_)});
        for (const Value result : op->results()) {
          const Value owner = fusion_.ownerOf(result);
          if (phaseAtBirth_.emplace(owner, phase).second) plan_.steps.back().born.push_back(owner);
        }
      } else if (op->is<op::Append>() || scattersInPlace(*op)) {
        plan_.steps.push_back({op.get(), lower(*op, fusion_, pool_)});
      } else if (op->is<op::Output>()) {
        if (!computeIntoOutput(*op)) plan_.steps.push_back({op.get(), {lowerCopy(op->operands[0], fusion_, pool_)}});
      } else if (op->is<op::Read, op::Seed, op::Infer, op::Extend, op::Renew>() || !op->regions.empty()) {
        plan_.steps.push_back({op.get()});
      }
      if (!boundSymbols(op->attributes).empty()) addChecks(++phase);
    }
  }

  bool computeIntoOutput(const Op& output) {
    const Value owner = fusion_.ownerOf(output.operands[0]);
    if (const auto* renew = owner.madeBy<op::Renew>()) return renew->output == output.as<op::Output>()->number;
    const auto born = phaseAtBirth_.find(owner);
    const Shape sizes = join(output.operands[0].shape(), Shape{output.as<op::Output>()->rank});
    return born != phaseAtBirth_.end() && phaseOf(sizes) <= born->second &&
           plan_.outputs.emplace(owner, &output).second;
  }

  /// The stored values that an op which runs no kernel needs, also through the kernels in its regions.
  void forEachStoredUse(const Op& op, const std::function<void(Value)>& visit) const {
    std::unordered_set<Value> seen;
    const std::function<void(Value)> search = [&](Value value) {
      if (!seen.insert(value).second) return;
      if (fusion_.isStored(value)) visit(fusion_.ownerOf(value));
      if (fusion_.isStored(value) && !value.op().is<op::Reshape, op::Reindex>()) return;
      std::ranges::for_each(value.op().operands, search);
    };
    forEachUse(op, search);
  }

  /// Visits a value that owns its memory, and those whose memory it may be: a branch hands on what it is given, and so
  /// does a loop that changes nothing.
  void forEachHolder(Value value, const std::function<void(Value)>& visit) const {
    std::unordered_set<Value> seen;
    for (std::vector<Value> pending = {value}; !pending.empty();) {
      const Value holder = pending.back();
      pending.pop_back();
      if (!holder || !seen.insert(holder).second) continue;
      visit(holder);
      const Op& op = holder.op();
      if (op.is<op::If>()) {
        for (const Region& side : op.regions) pending.push_back(fusion_.ownerOf(side.results[holder.number()]));
      } else if (op.is<op::Loop>() && holder.number() < std::ssize(op.operands)) {
        pending.push_back(fusion_.ownerOf(holder.operand(holder.number())));
      }
    }
  }

  /// The values that more than two launches touch, or anything else needs.
  std::unordered_set<Value> valuesNeededWhole() const {
    std::unordered_set<Value> needed;
    std::unordered_map<Value, int> launches;
    for (const Step& step : plan_.steps) {
      for (const Launch& launch : step.launches) {
        for (const Value buffer : launch.buffers) {
          if (++launches[buffer] > 2) needed.insert(buffer);
        }
      }
      if (step.launches.empty()) forEachStoredUse(*step.op, [&](Value value) { needed.insert(value); });
    }
    for (const Value result : region_.results) needed.insert(fusion_.ownerOf(result));
    for (const auto& [value, output] : plan_.outputs) needed.insert(value);
    return needed;
  }

  size_t weightBytes() const {
    size_t bytes = 0;
    for (const Step& step : plan_.steps) {
      const auto* matmul = step.launches.empty() ? nullptr : std::get_if<MatMulSpec>(&step.launches[0].spec);
      if (matmul == nullptr || matmul->packedBuffer < 0) continue;
      const auto* weights = step.launches[0].buffers[matmul->packedBuffer].madeBy<op::Constant>();
      bytes += weights != nullptr ? weights->data.bytes.size() : 0;
    }
    return bytes;
  }

  void joinCells(const Op& loop) {
    std::vector<Step> steps = std::exchange(plan_.steps, {});
    for (size_t i = 0; i < steps.size(); ++i) {
      Step& step = plan_.steps.emplace_back(std::move(steps[i]));
      if (step.launches.size() != 1 || !startCell(step.launches[0], loop.as<op::Loop>()->binds[0])) continue;
      while (i + 1 < steps.size() && steps[i + 1].launches.size() == 1 &&
             extendCell(step.launches[0], steps[i + 1].launches[0], loop.graph->scope(), pool_)) {
        std::ranges::copy(steps[++i].born, std::back_inserter(step.born));
      }
    }
  }

  /// Makes one step of those that the target can run as a pipeline.
  void pipeSteps() {
    const std::unordered_set<Value> needed = valuesNeededWhole();
    std::vector<Step> steps = std::exchange(plan_.steps, {});
    auto feedsOnlyNext = [&](size_t i) {
      return i + 1 < steps.size() && steps[i].launches.size() == 1 && steps[i + 1].launches.size() == 1 &&
             steps[i].born == std::vector{steps[i].launches[0].buffers[0]} && !needed.contains(steps[i].born[0]);
    };
    for (size_t i = 0; i < steps.size(); ++i) {
      std::vector<Launch> parts = steps[i].launches;
      while (feedsOnlyNext(i) && target_.canExtendPipeline(parts, steps[i + 1].launches[0])) {
        parts.push_back(steps[++i].launches[0]);
      }
      if (parts.size() > steps[i].launches.size()) steps[i].launches[0] = pipelineOf(parts);
      plan_.steps.push_back(std::move(steps[i]));
    }
  }

  void placeValues() {
    std::vector<Value> values;
    std::unordered_map<Value, Lifetime> lifetimes;
    auto useAt = [&](size_t step) {
      return [this, &lifetimes, step](Value value) {
        forEachHolder(value, [&](Value holder) {
          if (const auto known = lifetimes.find(holder); known != lifetimes.end()) known->second.last = step;
        });
      };
    };
    for (size_t i = 0; i < plan_.steps.size(); ++i) {
      const Step& step = plan_.steps[i];
      for (const Value result : step.born) {
        if (plan_.outputs.contains(result) || plan_.carried.contains(result)) continue;
        values.push_back(result);
        lifetimes[result] = {result.count() * bytesOf(result.dtype()), i, i};
      }
      for (const Launch& launch : step.launches) std::ranges::for_each(launch.buffers, useAt(i));
      if (step.launches.empty()) forEachStoredUse(*step.op, useAt(i));
    }
    for (const Value result : region_.results) useAt(plan_.steps.size())(fusion_.ownerOf(result));

    std::map<size_t, std::vector<Value>> byPhase;
    for (const Value value : values) byPhase[phaseOf(value.shape())].push_back(value);
    for (const auto& [phase, members] : byPhase) plan_.arenas.push_back(arenaOf(members, lifetimes));
  }

  /// `members` come in the order of their births.
  Arena arenaOf(const std::vector<Value>& members, const std::unordered_map<Value, Lifetime>& lifetimes) const {
    std::vector<Lifetime> buffers;
    std::unordered_map<Value, size_t> bufferOf;
    for (const Value value : members) {
      const Lifetime& own = lifetimes.at(value);
      size_t number = buffers.size();
      for (const Value operand : replaceableBy(value, plan_.steps[own.first])) {
        const auto known = bufferOf.find(operand);
        if (known != bufferOf.end() && buffers[known->second].last == own.first &&
            buffers[known->second].bytes == own.bytes) {
          number = known->second;
        }
      }
      if (number == buffers.size()) buffers.push_back(own);
      buffers[number].last = own.last;
      bufferOf[value] = number;
    }
    const MemoryPlan plan = planMemory(buffers);
    Arena arena = {members, {.slotBytes = plan.slotBytes}};
    for (const Value value : members) arena.plan.slotOf.push_back(plan.slotOf[bufferOf.at(value)]);
    return arena;
  }

  /// A sum with a residual may overwrite that one, whose lines are then in the cache already.
  std::vector<Value> replaceableBy(Value value, const Step& step) const {
    std::vector<Value> operands;
    if (step.launches.size() != 1 || step.launches[0].buffers[0] != value) return operands;
    const Launch& launch = step.launches[0];
    // What a branch or a loop gives may be another name for any buffer.
    if (std::ranges::any_of(launch.buffers, [](Value buffer) { return !buffer.op().regions.empty(); })) return operands;
    for (const int buffer : target_.replaceableBuffers(launch.spec)) operands.push_back(launch.buffers[buffer]);
    return operands;
  }

  const Region& region_;
  const Fusion& fusion_;
  const Target& target_;
  ExprPool& pool_;
  RegionPlan plan_;
  std::unordered_map<Dim, size_t> phases_;
  std::unordered_map<Value, size_t> phaseAtBirth_;  // of the values that this region's kernels compute
};

}  // namespace

RegionPlan planRegion(const Region& region, const Op* loop, const Fusion& fusion, const Target& target,
                      ExprPool& pool) {
  return RegionPlanner(region, fusion, target, pool).run(loop);
}

}  // namespace vmx::compiler
