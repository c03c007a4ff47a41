#include "compiler/cpu/lane_pattern.h"

#include <algorithm>
#include <bit>
#include <ranges>

#include "compiler/cpu/isa/processor.h"
#include "compiler/cpu/tuning.h"
#include "compiler/shape/proof.h"
#include "compiler/shape/scope.h"

namespace vmx::compiler {
namespace {

/// For `width` neighbouring elements from `start` on, whether a lane of `mask` reads them.
Val maskOfElements(const LanePattern& pattern, Val mask, int64_t start, int width) {
  const int lanes = static_cast<int>(pattern.size());
  if (width == lanes && std::ranges::equal(pattern, std::views::iota(start, start + width))) return mask;
  const Val none = splat(mask.code().integer(0, Kind::Bool), lanes);
  Val wanted = splat(mask.code().integer(0, Kind::Bool), width);
  std::vector<std::vector<int>> layers;  // each has at most one reader for an element
  std::vector<size_t> readers(width);
  for (int lane = 0; lane < lanes; ++lane) {
    const int64_t element = pattern[lane] - start;
    if (element < 0 || element >= width) continue;
    if (readers[element] == layers.size()) layers.emplace_back(width, lanes);
    layers[readers[element]++][element] = lane;
  }
  for (const std::vector<int>& layer : layers) wanted = wanted | pickLanes(splat(mask, lanes), none, layer);
  return wanted;
}

}  // namespace

std::optional<LanePattern> lanePatternOf(Dim offset, int position, Dim extent, int lanes) {
  const int64_t reach = lanes * tuning::kLongestShuffledStride;
  const std::optional<Linear> linear = linearIn(offset, position);
  const Dim start = linear ? 0 : offset.node()->scope->index(position::kTemporary, ceilDiv(extent, lanes)) * lanes;
  const Dim first = linear ? 0 : substituteIndex(offset, position, start);
  LanePattern pattern = {0};
  for (int lane = 1; lane < lanes; ++lane) {
    const Dim distance = linear ? linear->stride * lane : substituteIndex(offset, position, start + lane) - first;
    if (!distance.isConstant() || distance.constant() <= -reach || distance.constant() >= reach) return std::nullopt;
    pattern.push_back(distance.constant());
  }
  const auto [low, high] = std::ranges::minmax(pattern);
  return high - low < reach ? std::optional(pattern) : std::nullopt;
}

PatternLoader::PatternLoader(LanePattern pattern, Val mask) : pattern_(std::move(pattern)) {
  const auto [low, high] = std::ranges::minmax(pattern_);
  width_ = static_cast<int>(std::bit_floor<uint64_t>(high - low + 1));
  for (const int64_t start : {low, high + 1 - width_}) {
    if (!parts_.empty() && start == low) break;
    parts_.push_back({start, mask.exists() && width_ > 1 ? maskOfElements(pattern_, mask, start, width_) : Val()});
  }
}

Val PatternLoader::operator()(Val first, Kind kind) const {
  std::vector<Val> loaded;
  for (const Part& part : parts_) loaded.push_back(load(advance(first, part.start, kind), kind, width_, part.mask));
  if (width_ == 1) return splat(loaded[0], static_cast<int>(pattern_.size()));
  std::vector<int> picks;
  for (const int64_t place : pattern_) {
    const int64_t inFirst = place - parts_[0].start;
    picks.push_back(static_cast<int>(inFirst < width_ ? inFirst : place - parts_.back().start + width_));
  }
  return pickLanes(loaded.front(), loaded.back(), picks);
}

int gathersAlong(Expr root, int position, Dim extent) {
  int count = 0;
  forEachNode(root, [&](Expr node) {
    if (node->kind != ExprKind::Load || !node->uses(position)) return;
    const std::optional<Linear> offset = linearIn(node->dims[0], position);
    const bool mayBroadcast = offset && provablyNonNegative(offset->stride) && provablyAtMost(offset->stride, 1);
    const bool isIndirect = std::ranges::any_of(node->operands, [&](Expr place) { return place->uses(position); });
    if (isIndirect || (!mayBroadcast && !lanePatternOf(node->dims[0], position, extent, kWidestVector))) ++count;
  });
  return count;
}

}  // namespace vmx::compiler
