#include "compiler/cuda/operand_tile.h"

#include "compiler/codegen/conversions.h"
#include "compiler/cuda/rewriting.h"
#include "compiler/shape/proof.h"

namespace vmx::compiler::cuda {
namespace {

constexpr int64_t kMostTapsInMask = 32;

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
  const std::optional<Dim> offset = offsetOfVector(load->dims[0], position, extent, lanes, scope);
  inside = substituteIndex(inside, position, place);
  if (!offset || inside.uses(kLane)) return std::nullopt;
  return OperandTile::Vector{load->slot, *offset, inside};
}

/// The terms of a sum that use a loop variable.
Dim termsUsing(Dim sum, int position) {
  std::vector<Term> terms = termsOf(sum);
  std::erase_if(terms, [&](const Term& term) { return !sumOf({term}).uses(position); });
  return sumOf(terms);
}

/// Tells LLVM that it fits 32 bits, in which a division takes a third of the instructions.
Val narrowedBelow(Val index, Dim bound) {
  return provablyAtMost(bound, 1 << 30) ? convert(convert(index, Kind::I32), Kind::I64, true) : index;
}

}  // namespace

OperandTile OperandTile::ofLeft(const MatMul& matmul, int rows, ShapeScope& scope) {
  OperandTile tile = {matmul.left, matmul.left->dtype, matmul.rowPosition(), matmul.rows, rows};
  tile.vector = vectorAlong(tile, matmul.depthPosition(), matmul.depth, scope);
  return tile;
}

OperandTile OperandTile::ofRight(const MatMul& matmul, int columns, ShapeScope& scope) {
  OperandTile tile = {matmul.right, matmul.left->dtype, matmul.columnPosition(), {matmul.columns}, columns};
  if (matmul.decodedRun != 0) return tile;
  tile.isAlongDepth =
      contiguousLoads(tile.element, matmul.depthPosition()) > contiguousLoads(tile.element, tile.position);
  tile.vector = tile.isAlongDepth ? vectorAlong(tile, matmul.depthPosition(), matmul.depth, scope)
                                  : vectorAlong(tile, tile.position, matmul.columns, scope);
  return tile;
}

TileFiller::TileFiller(Evaluator& e, const MatMul& matmul, const OperandTile& tile, Val first)
    : e_(e), matmul_(matmul), tile_(tile) {
  const int inLine = tile.lineBytes() / kVectorBytes;
  VMX_ASSERT(tile.lines() * inLine % e.threads() == 0 && e.threads() % inLine == 0);
  const Val vector = e.thread() & (inLine - 1);
  const Val count = e(elementCount(tile.extents));
  for (int before = 0; before < tile.lines(); before += e.threads() / inLine) {
    const Val line = divideUnsigned(e.thread(), inLine) + before;
    Slot slot = {line * tile.pitch() + vector * kVectorBytes, line, {first + vector * tile.lanes()}};
    slot.isReal = slot.point[0] < count;
    if (tile.isAlongDepth) {
      slot.step = vector * tile.lanes();
      slot.point = e.pointOf(min(first + line, count - 1), tile.extents);
      slot.isReal = first + line < count;
    }
    if (tile.vector) prepareCopy(*tile.vector, slot);
    slots_.push_back(slot);
  }
}

void TileFiller::atSlot(const Slot& slot, const Evaluator::Body& body) const {
  e_.at(tile_.position, slot.point, [&] {
    tile_.isAlongDepth ? body() : e_.at(position::kTemporary, divideUnsigned(slot.point[0], tile_.lanes()), body);
  });
}

void TileFiller::prepareCopy(const OperandTile::Vector& vector, Slot& slot) const {
  atSlot(slot, [&] {
    const Val offset = e_(vector.offset - termsUsing(vector.offset, movingPosition()));
    slot.source = advance(e_.buffer(vector.buffer), offset, memoryKindOf(tile_.dtype));
    if (vector.inside == 1 || matmul_.depthOfTap == 0 || floorMod(matmul_.depthOfTap, tile_.lanes()) != 0) return;
    const Dim taps = floorDiv(matmul_.depth, matmul_.depthOfTap);
    if (!taps.isConstant() || taps.constant() > kMostTapsInMask) return;
    slot.taps = e_.code().integer(0, Kind::I32);
    for (int64_t tap = 0; tap < taps.constant(); ++tap) {
      const Dim inside =
          substituteIndex(vector.inside, position::kTemporary, floorDiv(matmul_.depthOfTap, tile_.lanes()) * tap);
      slot.taps = slot.taps | (convert(e_.condition(inside), Kind::I32) << tap);
    }
    slot.taps = select(slot.isReal, slot.taps, 0);
  });
}

Val TileFiller::hasStep(Val step) const {
  return floorMod(matmul_.depth, tile_.step()) == 0 ? e_.code().integer(1, Kind::Bool) : step < e_(matmul_.depth);
}

void TileFiller::fill(Val memory, Val firstStep) const {
  auto byElements = [&] {
    for (const Slot& slot : slots_) compute(slot, advance(memory, slot.byte, Kind::I8), firstStep + slot.step);
  };
  if (!tile_.vector) return byElements();
  const OperandTile::Vector& vector = *tile_.vector;
  auto byVectors = [&] {
    if (!e_.requireAligned(e_.buffer(vector.buffer), vector.offset, memoryKindOf(tile_.dtype), tile_.lanes())) {
      return byElements();
    }
    e_.requireMultiple(tile_.isAlongDepth ? matmul_.depth : matmul_.columns, tile_.lanes());
    for (const Slot& slot : slots_) copy(vector, slot, advance(memory, slot.byte, Kind::I8), firstStep + slot.step);
  };
  e_.ifAligned(byVectors, byElements);
}

void TileFiller::copy(const OperandTile::Vector& vector, const Slot& slot, Val to, Val step) const {
  step = narrowedBelow(step, matmul_.depth);
  auto isInside = [&] {
    if (!slot.taps.exists()) return slot.isReal & e_.condition(vector.inside);
    const Val tap = convert(divideUnsigned(step, e_(matmul_.depthOfTap)), Kind::I32) & (kMostTapsInMask - 1);
    return ~equal(slot.taps & (e_.code().integer(1, Kind::I32) << tap), 0);
  };
  atSlot(slot, [&] {
    e_.at(movingPosition(), tile_.isAlongDepth ? divideUnsigned(step, tile_.lanes()) : step, [&] {
      const Val offset = e_(termsUsing(vector.offset, movingPosition()));
      startCopy(to, advance(slot.source, offset, memoryKindOf(tile_.dtype)), isInside() & hasStep(step));
    });
  });
}

void TileFiller::compute(const Slot& slot, Val to, Val step) const {
  std::vector<Val> elements;
  for (int lane = 0; lane < tile_.lanes(); ++lane) {
    const Val ownStep = tile_.isAlongDepth ? step + lane : step;
    const Val isWithin = hasStep(ownStep);
    const std::vector<Val> point =
        tile_.isAlongDepth ? slot.point : std::vector{min(slot.point[0] + lane, e_(matmul_.columns) - 1)};
    e_.at(tile_.position, point, [&] {
      e_.at(matmul_.depthPosition(), narrowedBelow(select(isWithin, ownStep, 0), matmul_.depth),
            [&] { elements.push_back(select(isWithin, encode(e_(tile_.element), tile_.dtype), 0)); });
    });
  }
  storeVector(to, vectorOf(elements));
}

// A thread takes a run of one column, so that it loads each word of codes once.
void fillDecoded(Evaluator& e, const MatMul& matmul, const OperandTile& tile, ExprPool& pool, Val memory,
                 Val firstColumn, Val firstStep, const Evaluator::Body& meanwhile) {
  const int run = tile.step() * tile.size / e.threads();
  const Val line = e.thread() & (tile.size - 1);
  const Val within = divideUnsigned(e.thread(), tile.size) * run;
  const Dim runs = ceilDiv(matmul.depth, run);
  std::vector<Expr> elements;
  for (int k = 0; k < run; ++k) {
    const Dim step = e.scope().index(position::kTemporary, runs) * run + k;
    elements.push_back(withIndex(tile.element, matmul.depthPosition(),
                                 floorMod(matmul.depth, run) == 0 ? step : min(step, matmul.depth - 1), pool));
  }
  auto decode = [&] {
    for (Expr element : elements) {
      for (Expr load : unguardedNodes(element, ExprKind::Load)) e(load);
    }
    meanwhile();
    std::vector<Val> words;
    for (int k = 0; k < run; ++k) {
      const Val value = e(elements[k]);
      words.push_back(floorMod(matmul.depth, tile.step()) == 0
                          ? value
                          : select(firstStep + within + k < e(matmul.depth), value, 0));
    }
    if (matmul.operands) words = operandWords(words, *matmul.operands);
    const Val first = advance(memory, line * tile.pitch() + within * tile.elementBytes(), Kind::I8);
    for (size_t k = 0; k < words.size(); k += 4)
      storeVector(advance(first, k, Kind::I32), vectorOf(std::span(words).subspan(k, 4)));
  };
  const Val number = narrowedBelow(min(divideUnsigned(firstStep + within, run), e(runs) - 1), runs);
  e.at(tile.position, min(firstColumn + line, e(matmul.columns) - 1),
       [&] { e.at(position::kTemporary, number, decode); });
}

}  // namespace vmx::compiler::cuda
