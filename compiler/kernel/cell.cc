// A cell is recognised by how the kernels after a matmul address its result. So an LSTM node and a Loop that spells one
// out are found alike.

#include "compiler/kernel/cell.h"

#include <algorithm>

namespace vmx::compiler {
namespace {

constexpr int64_t kMostGates = 8;

/// The width of a gate, if the nest has an element for each row and unit.
std::optional<Dim> unitsOf(const MatMulSpec& matmul, const NestSpec& nest) {
  for (int64_t gates = 1; gates <= kMostGates; ++gates) {
    const Dim units = floorDiv(matmul.columns, gates);
    if (units * gates == matmul.columns && units * matmul.rows == elementCount(nest.loops)) return units;
  }
  return std::nullopt;
}

/// Whether the cell has written what `load` reads for a row and unit, if it writes that buffer at all.
bool isReady(Expr load, const MatMulSpec& matmul, const Index& at) {
  bool isWritten = false;
  bool isAtUnit = false;
  auto compare = [&](int buffer, Dim offset) {
    isWritten = isWritten || buffer == load->slot;
    isAtUnit = isAtUnit || (buffer == load->slot && load->operands.empty() && offset == load->dims[0]);
  };
  for (int64_t first = 0; first < matmul.columns.constant(); first += matmul.cell.units.constant()) {
    compare(matmul.store.buffer, substituteIndices(matmul.store.offset, Index{at[0], at[1] + first}));
  }
  for (const Store& store : matmul.cell.stores) compare(store.buffer, store.offset);
  return isAtUnit || !isWritten;
}

}  // namespace

bool startCell(Launch& launch, Dim turn) {
  auto* matmul = std::get_if<MatMulSpec>(&launch.spec);
  if (matmul == nullptr || matmul->packedBuffer < 0 || matmul->panels.block != 0 || !matmul->batch.empty() ||
      !matmul->columns.isConstant() || matmul->columns == 0) {
    return false;
  }
  matmul->cell = {turn, matmul->columns};
  return true;
}

bool extendCell(Launch& cell, const Launch& next, ShapeScope& scope, ExprPool& pool) {
  MatMulSpec matmul = std::get<MatMulSpec>(cell.spec);
  const auto* nest = std::get_if<NestSpec>(&next.spec);
  if (nest == nullptr || !next.heavyOps.empty() || !next.faults.empty() || !next.buffers[0]) return false;
  const std::optional<Dim> units = unitsOf(matmul, *nest);
  if (!units || (!matmul.cell.stores.empty() && *units != matmul.cell.units)) return false;
  matmul.cell.units = *units;

  const Shape shape = {matmul.rows, *units};
  const Index at = scope.indices(shape);
  const Index place = reshapeIndex(at, shape, nest->loops);
  if (std::ranges::any_of(place, [](Dim part) { return !divisionsOf(part, part.indices()).empty(); })) return false;
  auto inCell = [&](Dim dim) { return substituteIndices(dim, place); };
  std::vector<Value> buffers = cell.buffers;
  bool allAreReady = true;
  Expr value = pool.rewrite(pool.mapDims(nest->store.value, inCell), [&](Expr node) {
    if (node->kind != ExprKind::Load) return node;
    ExprNode load = *node;
    load.slot = positionIn(buffers, next.buffers[node->slot]);
    allAreReady = allAreReady && isReady(&load, matmul, at);
    return pool.intern(std::move(load));
  });
  if (!allAreReady) return false;

  matmul.cell.stores.push_back({positionIn(buffers, next.buffers[0]), inCell(nest->store.offset), value});
  cell.spec = std::move(matmul);
  cell.buffers = std::move(buffers);
  for (const Origin* origin : next.origins) {
    positionIn(cell.origins, origin);
    positionIn(cell.heavyOps[0].origins, origin);
  }
  for (const std::string& composite : next.composites) positionIn(cell.composites, composite);
  return true;
}

}  // namespace vmx::compiler
