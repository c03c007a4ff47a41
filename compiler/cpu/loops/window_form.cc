// Recognises the nests that are windows.

#include <bit>
#include <limits>
#include <unordered_set>

#include "compiler/cpu/lane_pattern.h"
#include "compiler/cpu/loops/nest_forms.h"
#include "compiler/cpu/tuning.h"
#include "compiler/ir/constants.h"
#include "compiler/shape/proof.h"

namespace vmx::compiler {
namespace {

/// The positions and extents of the loops that run within one row of output positions.
std::vector<std::pair<int, Dim>> loopsInRow(const NestSpec& nest, const WindowNest& window) {
  std::vector<std::pair<int, Dim>> loops = {{window.row, nest.loops[window.row]}, {window.row + 1, nest.loops.back()}};
  int tap = position::kReduction;
  for (const Dim extent : window.reduction->dims) loops.emplace_back(tap++, extent);
  return loops;
}

bool isNeutral(Expr fill, ScalarOp combine) {
  if (fill->kind == ExprKind::Apply && fill->op == ScalarOp::Cast && fill->operands[0]->kind == ExprKind::Size) {
    return combine == ScalarOp::Max && !isFloat(fill->dtype) && fill->operands[0]->dims[0] == rangeOf(fill->dtype).min;
  }
  if (fill->kind != ExprKind::Literal) return false;
  const DType dtype = fill->dtype;
  if (combine == ScalarOp::Add || (combine == ScalarOp::Max && isUnsigned(dtype))) return fill->bits == 0;
  if (dtype == DType::I8) return combine == ScalarOp::Max && fill->bits == 0x80;
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  return dtype == DType::F32 &&
         fill->bits == std::bit_cast<uint32_t>(combine == ScalarOp::Max ? -kInfinity : kInfinity);
}

void splitCondition(Dim condition, IndexSet alongRow, WindowNest& window) {
  if (condition.kind() == DimKind::Min) {
    for (const Dim part : condition.operands()) splitCondition(part, alongRow, window);
    return;
  }
  Dim& side = (condition.indices() & alongRow) != 0 ? window.columnInside : window.rowInside;
  side = both(side, condition);
}

/// None if the step is not the same everywhere.
std::optional<Dim> strideOf(Expr load, int position) {
  const std::optional<Linear> offset = linearIn(load->dims[0], position);
  return offset && offset->stride.indices() == 0 ? std::optional(offset->stride) : std::nullopt;
}

/// The window with the reduced axis at `tap` unrolled.
std::optional<WindowNest> unrolling(WindowNest window, Dim inside, int tap, Dim taps) {
  const std::optional<Dim> stride = strideOf(window.sample, tap);
  if (!stride || !taps.isConstant() || taps.constant() < 1 || taps.constant() > tuning::kMostTapsInRow) {
    return std::nullopt;
  }
  window.tap = tap;
  window.taps = static_cast<int>(taps.constant());
  window.tapStride = *stride;
  splitCondition(inside, indexBit(window.row) | indexBit(tap), window);
  const IndexSet otherTaps = (indexBit(position::kGathered) - indexBit(position::kReduction)) & ~indexBit(tap);
  const Dim rows = floorDiv(elementCount(window.reduction->dims), taps);
  const bool isAccurate = window.reduction->op != ScalarOp::Add || provablyAtMost(rows, tuning::kChainLength);
  const bool separates = (window.columnInside.indices() & (indexBit(window.row + 1) | otherTaps)) == 0;
  return isAccurate && separates ? std::optional(window) : std::nullopt;
}

/// The share of a tile's terms that need a load of their own.
double loadsPerTerm(const WindowNest& window) {
  std::unordered_set<Dim> offsets;
  for (int output = 0; output < tuning::kWindowTileOutputs; ++output) {
    for (int tap = 0; tap < window.taps; ++tap) offsets.insert(window.outputStride * output + window.tapStride * tap);
  }
  return static_cast<double>(offsets.size()) / static_cast<double>(window.taps * tuning::kWindowTileOutputs);
}

}  // namespace

std::optional<WindowNest> asWindowNest(const NestSpec& nest) {
  std::vector<Expr> reductions;
  forEachNode(nest.store.value, [&](Expr node) {
    if (node->kind == ExprKind::Reduce) reductions.push_back(node);
  });
  const int row = static_cast<int>(nest.loops.size()) - 2;
  if (row < 0 || reductions.size() != 1 || nest.rowBytes != 0) return std::nullopt;
  WindowNest window = {.reduction = reductions[0], .sample = reductions[0]->operands[0], .row = row};
  const ScalarOp combine = window.reduction->op;
  const DType dtype = window.reduction->dtype;
  const Shape& extents = window.reduction->dims;
  if ((dtype != DType::F32 && dtype != DType::U8 && dtype != DType::I8) || combine == ScalarOp::Mul ||
      !provablyAtMost(extents.back(), tuning::kChainLength)) {
    return std::nullopt;
  }

  if (combine == ScalarOp::Add && window.sample->kind == ExprKind::Apply && window.sample->op == ScalarOp::Mul) {
    window.factor = window.sample->operands[1];
    window.sample = window.sample->operands[0];
    if (window.factor->uses(row) && window.factor->uses(row + 1)) return std::nullopt;
  }
  Dim inside = 1;
  if (window.sample->kind == ExprKind::Guard && isNeutral(window.sample->operands[1], combine)) {
    inside = window.sample->dims[0];
    window.sample = window.sample->operands[0];
  }
  if (window.sample->kind == ExprKind::Apply && window.sample->op == ScalarOp::Cast && dtype == DType::F32 &&
      window.sample->operands[0]->dtype == DType::BF16) {
    window.sample = window.sample->operands[0];
  }
  if (window.sample->kind != ExprKind::Load || !window.sample->operands.empty() || !window.sample->uses(row + 1) ||
      !lanePatternOf(window.sample->dims[0], row + 1, nest.loops.back(), kWidestVector)) {
    return std::nullopt;
  }
  // The features of a group share their samples.
  const std::optional<Dim> outputStride = strideOf(window.sample, row);
  if (!outputStride || (*outputStride == 0 && (window.factor == nullptr || extents.size() == 1))) return std::nullopt;
  window.outputStride = *outputStride;

  std::optional<WindowNest> best;
  for (int axis = static_cast<int>(extents.size()) - 1; axis >= 0; --axis) {
    const std::optional<WindowNest> tried = unrolling(window, inside, position::kReduction + axis, extents[axis]);
    if (tried && (!best || loadsPerTerm(*tried) < loadsPerTerm(*best))) best = tried;
  }
  // A window along the lanes alone has no axis to unroll.
  return best || !isStatic(extents) ? best : unrolling(window, inside, position::kGathered, 1);
}

Dim firstSampleOf(const NestSpec& nest, const WindowNest& window) {
  Dim offset = window.sample->dims[0];
  for (const auto& [position, extent] : loopsInRow(nest, window)) offset = substituteIndex(offset, position, 0);
  return offset;
}

std::optional<Dim> reachOf(const NestSpec& nest, const WindowNest& window) {
  Dim reach = 1;
  for (const auto& [position, extent] : loopsInRow(nest, window)) {
    const std::optional<Dim> stride = strideOf(window.sample, position);
    if (!stride || !provablyNonNegative(*stride)) return std::nullopt;
    reach = reach + *stride * max(extent - 1, 0);
  }
  return reach;
}

}  // namespace vmx::compiler
