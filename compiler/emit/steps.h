#pragma once

#include <unordered_map>
#include <vector>

#include "compiler/emit/memory_plan.h"
#include "compiler/kernel/lowering.h"
#include "compiler/target/target.h"

namespace vmx::compiler {

/// An op that the VM does something for: it runs `launches`, or else acts on the op itself.
struct Step {
  const Op* op = nullptr;
  std::vector<Launch> launches;
  /// The values that need memory from this step on: its results, or the concat that they lie in.
  std::vector<Value> born;
};

/// The buffers of a region whose sizes become known at the same step, and so share an arena.
struct Arena {
  std::vector<Value> values;
  MemoryPlan plan;
};

/// What a region does, in order, and where the values that it makes lie.
struct RegionPlan {
  std::vector<Step> steps;
  std::vector<Arena> arenas;
  /// The values that are computed straight into an output of the function, with the op that makes them one.
  std::unordered_map<Value, const Op*> outputs;
  /// The values that are computed straight into what a loop carries to its next turn, with their number there.
  std::unordered_map<Value, size_t> carried;
};

/// `loop` is null unless the region is its body.
RegionPlan planRegion(const Region& region, const Op* loop, const Fusion& fusion, const Target& target, ExprPool& pool);

}  // namespace vmx::compiler
