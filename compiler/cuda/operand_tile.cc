#include "compiler/cuda/operand_tile.h"

#include "compiler/codegen/conversions.h"
#include "compiler/cuda/rewriting.h"

namespace vmx::compiler::cuda {
namespace {

std::optional<OperandTile::Vector> vectorAlong(const OperandTile& tile, int position, Dim extent, ShapeScope& scope) {
  Expr load = tile.element;
  Dim inside = 1;
  if (load->kind == ExprKind::Guard && load->operands[1]->kind == ExprKind::Literal && load->operands[1]->bits == 0) {
    inside = load->dims[0];
    load = load->operands[0];
  }
  const int lanes = tile.lanes();
  if (load->kind != ExprKind::Load || !load->operands.empty() || lanesDividing(extent, lanes) != lanes)
    return std::nullopt;
  constexpr int kLane = position::kTemporary + 1;
  const Dim place = scope.index(position::kTemporary, ceilDiv(extent, lanes)) * lanes + scope.index(kLane, lanes);
  const std::optional<Linear> offset = linearIn(substituteIndex(load->dims[0], position, place), kLane);
  inside = substituteIndex(inside, position, place);
  if (!offset || offset->stride != 1 || inside.uses(kLane)) return std::nullopt;
  return OperandTile::Vector{load->slot, offset->base, inside};
}

}  // namespace

OperandTile OperandTile::ofLeft(const MatMul& matmul, int rows, ShapeScope& scope) {
  OperandTile tile = {matmul.left, matmul.rowPosition(), matmul.rows, rows};
  tile.vector = vectorAlong(tile, matmul.depthPosition(), matmul.depth, scope);
  return tile;
}

OperandTile OperandTile::ofRight(const MatMul& matmul, int columns, ShapeScope& scope) {
  OperandTile tile = {matmul.right, matmul.columnPosition(), {matmul.columns}, columns};
  tile.isAlongDepth =
      contiguousLoads(tile.element, matmul.depthPosition()) > contiguousLoads(tile.element, tile.position);
  tile.vector = tile.isAlongDepth ? vectorAlong(tile, matmul.depthPosition(), matmul.depth, scope)
                                  : vectorAlong(tile, tile.position, matmul.columns, scope);
  return tile;
}

TileFiller::TileFiller(Evaluator& e, const MatMul& matmul, const OperandTile& tile, Val first)
    : e_(e), matmul_(matmul), tile_(tile) {
  const int inLine = tile.lineBytes() / kVectorBytes;
  VMX_ASSERT(tile.lines() * inLine % e.threads() == 0);
  for (int before = 0; before < tile.lines() * inLine; before += e.threads()) {
    const Val line = divideUnsigned(e.thread() + before, inLine);
    const Val vector = (e.thread() + before) & (inLine - 1);
    Slot slot = {line * tile.pitch() + vector * kVectorBytes, line, {first + vector * tile.lanes()}};
    if (tile.isAlongDepth) {
      slot.step = vector * tile.lanes();
      slot.point = e.pointOf(min(first + line, e(elementCount(tile.extents)) - 1), tile.extents);
    }
    slots_.push_back(slot);
  }
}

void TileFiller::fill(Val memory, Val firstStep) const {
  auto byElements = [&] {
    for (const Slot& slot : slots_) compute(slot, advance(memory, slot.byte, Kind::I8), firstStep + slot.step);
  };
  if (!tile_.vector) return byElements();
  const OperandTile::Vector& vector = *tile_.vector;
  auto byVectors = [&] {
    if (!e_.requireAligned(e_.buffer(vector.buffer), vector.offset, memoryKindOf(tile_.element->dtype),
                           tile_.lanes())) {
      return byElements();
    }
    e_.requireMultiple(tile_.isAlongDepth ? matmul_.depth : matmul_.columns, tile_.lanes());
    for (const Slot& slot : slots_) copy(vector, slot, advance(memory, slot.byte, Kind::I8), firstStep + slot.step);
  };
  e_.ifAligned(byVectors, byElements);
}

void TileFiller::copy(const OperandTile::Vector& vector, const Slot& slot, Val to, Val step) const {
  const Val hasStep = step < e_(matmul_.depth);
  step = select(hasStep, step, 0);
  const Val along = tile_.isAlongDepth ? step : select(slot.point[0] < e_(matmul_.columns), slot.point[0], 0);
  auto start = [&] {
    const Val isInside = hasStep & e_.condition(vector.inside);
    const Val offset = select(isInside, e_(vector.offset), 0);
    startCopy(to, advance(e_.buffer(vector.buffer), offset, memoryKindOf(tile_.element->dtype)), isInside);
  };
  e_.at(tile_.position, slot.point, [&] {
    e_.at(matmul_.depthPosition(), step,
          [&] { e_.at(position::kTemporary, divideUnsigned(along, tile_.lanes()), start); });
  });
}

void TileFiller::compute(const Slot& slot, Val to, Val step) const {
  std::vector<Val> elements;
  for (int lane = 0; lane < tile_.lanes(); ++lane) {
    const Val ownStep = tile_.isAlongDepth ? step + lane : step;
    const Val hasStep = ownStep < e_(matmul_.depth);
    const std::vector<Val> point =
        tile_.isAlongDepth ? slot.point : std::vector{min(slot.point[0] + lane, e_(matmul_.columns) - 1)};
    e_.at(tile_.position, point, [&] {
      e_.at(matmul_.depthPosition(), select(hasStep, ownStep, 0),
            [&] { elements.push_back(select(hasStep, encode(e_(tile_.element), tile_.element->dtype), 0)); });
    });
  }
  storeVector(to, vectorOf(elements));
}

}  // namespace vmx::compiler::cuda
