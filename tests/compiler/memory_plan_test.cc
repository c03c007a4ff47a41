#include "compiler/emit/memory_plan.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "compiler/shape/scope.h"

namespace vmx::compiler {
namespace {

constexpr size_t kBuffers = 100;

std::vector<Lifetime> randomLifetimes(ShapeScope& scope, std::mt19937& random, size_t longest) {
  const Dim batch = scope.newSymbol({.name = "batch", .isInput = true});
  const Dim seq = scope.newSymbol({.name = "seq", .isInput = true});
  const Shape sizes = {0, 1, 64, batch, seq, seq + 1, ceilDiv(seq, 3), min(seq, 512), max(seq - batch, 0)};
  std::vector<Lifetime> buffers;
  for (size_t i = 0; i < kBuffers; ++i) {
    const Dim rows = sizes[random() % sizes.size()];
    const size_t first = random() % kBuffers;
    buffers.push_back({rows * sizes[random() % sizes.size()], first, first + random() % longest});
  }
  return buffers;
}

/// Lays the slots out as the bytecode does, with these numbers for the symbols.
void expectApart(const std::vector<Lifetime>& buffers, const MemoryPlan& plan, const Shape& numbers) {
  const auto valueOf = [&](Dim bytes) {
    return substitute(bytes, [&](const DimNode& symbol) { return std::optional(numbers[symbol.number]); }).constant();
  };
  std::vector<int64_t> starts = {0};
  for (const Shape& sizes : plan.slotBytes) {
    starts.push_back(starts.back() + valueOf(std::ranges::max(sizes, {}, valueOf)));
  }
  std::vector<std::pair<int64_t, int64_t>> places;
  for (size_t i = 0; i < buffers.size(); ++i) {
    const auto [begin, end] =
        places.emplace_back(starts[plan.slotOf[i]], starts[plan.slotOf[i]] + valueOf(buffers[i].bytes));
    ASSERT_LE(end, starts.back());
    for (size_t j = 0; j < i; ++j) {
      const bool liveTogether = buffers[i].first <= buffers[j].last && buffers[j].first <= buffers[i].last;
      ASSERT_FALSE(liveTogether && std::max(begin, places[j].first) < std::min(end, places[j].second))
          << i << ", " << j;
    }
  }
}

TEST(MemoryPlan, NeverOverlapsLiveBuffers) {
  for (unsigned seed = 0; seed < 200; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    ShapeScope scope;
    const std::vector<Lifetime> buffers = randomLifetimes(scope, random, 1 + seed % 20);
    const MemoryPlan plan = planMemory(buffers);
    EXPECT_LT(plan.slotBytes.size(), kBuffers / 3);
    for (const Shape& numbers : {Shape{0, 0}, {1, 1}, {7, 2}, {1, 1000}, {900, 65}})
      expectApart(buffers, plan, numbers);
  }
}

}  // namespace
}  // namespace vmx::compiler
