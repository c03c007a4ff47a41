#include "compiler/emit/memory_plan.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <unordered_map>

#include "compiler/shape/proof.h"
#include "compiler/shape/scope.h"

namespace vmx::compiler {
namespace {

/// Only steers the packing, which is right for all sizes.
double typicalBytes(Dim bytes) {
  constexpr int64_t kTypicalSize = 128;
  try {
    const Dim value = substitute(bytes, [&](const DimNode& symbol) {
      const Interval range = intervalOf(Dim(symbol));
      return std::optional<Dim>(std::max(range.min, std::min(kTypicalSize, range.max)));
    });
    return std::abs(static_cast<double>(value.constant()));
  } catch (const SizeOverflow&) {
    return HUGE_VAL;
  }
}

}  // namespace

MemoryPlan planMemory(std::span<const Lifetime> buffers) {
  std::unordered_map<Dim, double> typical;
  for (const Lifetime& buffer : buffers) {
    if (!typical.contains(buffer.bytes)) typical[buffer.bytes] = typicalBytes(buffer.bytes);
  }
  // The largest go first, each into the first slot that is free for its whole life.
  std::vector<size_t> order(buffers.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t i) { return typical.at(buffers[i].bytes); });

  MemoryPlan plan = {.slotOf = std::vector<size_t>(buffers.size())};
  std::vector<std::map<size_t, size_t>> busy;  // for each slot, from last step to first step
  for (const size_t i : order) {
    const Lifetime& buffer = buffers[i];
    const auto free = std::ranges::find_if(busy, [&](const auto& spans) {
      const auto next = spans.lower_bound(buffer.first);
      return next == spans.end() || next->second > buffer.last;
    });
    const size_t slot = plan.slotOf[i] = free - busy.begin();
    if (free == busy.end()) {
      busy.emplace_back();
      plan.slotBytes.emplace_back();
    }
    busy[slot][buffer.last] = buffer.first;
    std::vector<Dim>& sizes = plan.slotBytes[slot];
    auto covers = [&](Dim size) { return size == buffer.bytes || provablyAtMost(buffer.bytes, size); };
    if (std::ranges::none_of(sizes, covers)) sizes.push_back(buffer.bytes);
  }
  return plan;
}

}  // namespace vmx::compiler
