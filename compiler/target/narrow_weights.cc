#include "compiler/target/narrow_weights.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>

#include "compiler/ir/arithmetic.h"
#include "compiler/ir/constants.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ir/views.h"

namespace vmx::compiler {
namespace {

/// Smaller weights stay in the cache anyway.
constexpr int64_t kFewestElements = 4096;
constexpr float kLargestHalf = 65504;

/// Null unless it is a float32 constant of some size.
const Blob* floatsOf(Value value) {
  const auto* constant = value.madeBy<op::Constant>();
  const bool counts = constant != nullptr && value.dtype() == DType::F32 && value.count().constant() >= kFewestElements;
  return counts ? &constant->data : nullptr;
}

bool hasFloatPanels(const Op& op) {
  return op.is<op::PackedMatMul>() && op.operands[1].rank() == 3 && floatsOf(op.operands[1]) != nullptr;
}

/// Whether its weights are constant panels of float32 or bfloat16, also in pairs.
bool hasPlainPanels(const Op& op) {
  if (!op.is<op::PackedMatMul>() || op.operands[1].rank() < 3 || !op.operands[1].op().is<op::Constant>()) return false;
  return hasFloatPanels(op) || op.operands[1].dtype() == DType::BF16;
}

int64_t rowsInWordOf(Value panels) { return panels.rank() == 4 ? 2 : 1; }

/// Whether the panels are those of the table's transpose.
bool holdsTable(Value panels, Value table) {
  const int64_t width = panels.size(2).constant();
  const int64_t group = rowsInWordOf(panels);
  if (panels.size(0) != ceilDiv(table.size(0), width) || panels.size(1) * group != table.size(1)) return false;
  const Blob& packed = panels.madeBy<op::Constant>()->data;
  const bool isNarrow = panels.dtype() == DType::BF16;
  const Blob& plain = *floatsOf(table);
  const int64_t rows = table.size(0).constant();
  const int64_t depth = table.size(1).constant();
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t first = row / width * depth * width + row % width * group;
    for (int64_t k = 0; k < depth; ++k) {
      const int64_t at = first + (k & -group) * width + (k & (group - 1));
      const uint32_t bits = isNarrow ? uint32_t{packed.element<uint16_t>(at)} << 16 : packed.element<uint32_t>(at);
      if (bits != plain.element<uint32_t>(row * depth + k)) return false;
    }
  }
  return true;
}

bool fitsBrainFloat(float x) { return (std::bit_cast<uint32_t>(x) & 0xFFFF) == 0; }
bool isInHalfRange(float x) { return std::abs(x) <= kLargestHalf; }
/// It has at most 11 significant bits, and none below 2^-24.
bool fitsHalf(float x) {
  return isInHalfRange(x) && (std::bit_cast<uint32_t>(x) & 0x1FFF) == 0 &&
         x * 0x1p24F == static_cast<float>(static_cast<int64_t>(x * 0x1p24F));
}

template <auto Holds>
bool allOf(const Blob& floats) {
  for (size_t i = 0; i < floats.bytes.size() / sizeof(float); ++i) {
    if (!Holds(floats.element<float>(i))) return false;
  }
  return true;
}

DType narrowestFor(const Blob& floats, WeightFormat format) {
  if (allOf<fitsBrainFloat>(floats)) return DType::BF16;
  return (format == WeightFormat::Exact ? allOf<fitsHalf>(floats) : allOf<isInHalfRange>(floats)) ? DType::F16
                                                                                                  : DType::F32;
}

}  // namespace

void shareTables(Graph& graph) {
  std::vector<Value> allPanels;
  forEachOp(graph.body(), [&](const Op& op) {
    if (hasPlainPanels(op)) allPanels.push_back(op.operands[1]);
  });
  std::unordered_map<const Op*, Value> panelsOfGather;
  forEachOp(graph.body(), [&](const Op& op) {
    if (!op.is<op::Gather>() || op.as<op::Gather>()->axes != std::vector{0}) return;
    const Value table = op.operands[0];
    if (table.rank() != 2 || floatsOf(table) == nullptr) return;
    const auto same = std::ranges::find_if(allPanels, [&](Value panels) { return holdsTable(panels, table); });
    if (same != allPanels.end()) panelsOfGather[&op] = *same;
  });
  if (panelsOfGather.empty()) return;
  Rewriter::run(graph, [&](const Op& old, Value rebuilt, const Rewriter& rewriter) {
    if (!panelsOfGather.contains(&old)) return Value();
    const Value panels = panelsOfGather.at(&old);
    const auto width = static_cast<double>(panels.size(2).constant());
    const Value rows = rewriter(old.operands[1]);
    const Dim k = old.as<op::Gather>()->index[1];
    const Index index = rowsInWordOf(panels) == 1 ? Index{0, k, 0} : Index{0, floorDiv(k, 2), 0, floorMod(k, 2)};
    return cast(gather(constant(graph, panels.type(), panels.madeBy<op::Constant>()->data), rebuilt.shape(), index,
                       {0, 2}, {rows / width, rows & (width - 1)}),
                DType::F32);
  });
}

void narrowWeights(Graph& graph, WeightFormat format) {
  std::map<std::pair<const void*, size_t>, DType> known;
  auto narrowestOf = [&](const Blob& floats) {
    const auto [entry, isNew] = known.try_emplace({floats.bytes.data(), floats.bytes.size()});
    return isNew ? entry->second = narrowestFor(floats, format) : entry->second;
  };
  std::unordered_map<const Op*, DType> narrowed;
  const Users users(graph);
  auto isWeightsOf = [](Value value, const Op* user) {
    return user->is<op::Gather>() ? user->operands[0] == value : hasFloatPanels(*user) && user->operands[1] == value;
  };
  forEachOp(graph.body(), [&](const Op& op) {
    if (!op.is<op::Gather>() && !hasFloatPanels(op)) return;
    const Value weights = op.operands[op.is<op::Gather>() ? 0 : 1];
    auto allows = [&](const Op* user) { return !user->regions.empty() || isWeightsOf(weights, user); };
    if (floatsOf(weights) == nullptr || !std::ranges::all_of(users.of(weights), allows)) return;
    if (const DType dtype = narrowestOf(*floatsOf(weights)); dtype != DType::F32) narrowed[&op] = dtype;
  });
  if (narrowed.empty()) return;
  Rewriter::run(graph, [&](const Op& old, Value rebuilt, const Rewriter&) {
    if (!narrowed.contains(&old)) return Value();
    const DType dtype = narrowed.at(&old);
    const Op& op = rebuilt.op();
    std::vector<Value> operands = op.operands;
    Value& weights = operands[op.is<op::Gather>() ? 0 : 1];
    weights = cast(weights, dtype);
    return cast(graph.add(op.attributes, operands, {op.is<op::Gather>() ? dtype : DType::F32, rebuilt.shape()}),
                DType::F32);
  });
  foldConstants(graph, kMaxElements);
}

}  // namespace vmx::compiler
