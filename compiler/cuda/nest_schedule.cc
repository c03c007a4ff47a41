// Neighbouring threads take neighbouring vectors of 16 bytes along the innermost loop. Where sizes or addresses do not
// allow that, they take neighbouring elements. A transpose passes through shared memory, tile by tile.

#include "compiler/codegen/conversions.h"
#include "compiler/cuda/nests.h"
#include "compiler/cuda/rewriting.h"
#include "compiler/shape/proof.h"

namespace vmx::compiler::cuda {
namespace {

constexpr int kNestThreads = 256;

int innermostOf(const NestSpec& nest) { return static_cast<int>(nest.loops.size()) - 1; }

int lanesOf(const NestSpec& nest) {
  if (nest.loops.empty()) return 1;
  const int lanes = lanesAlong(nest.store.value, innermostOf(nest));
  if (nest.loops.size() > 1) return lanesDividing(nest.loops.back(), lanes);
  return provablyLess(nest.loops[0], lanes) ? 1 : lanes;
}

void emitVector(Evaluator& e, const NestSpec& nest, int lanes) {
  const int inner = innermostOf(nest);
  const Dim columns = nest.loops[inner];
  if (inner > 0) e.requireMultiple(columns, lanes);
  const Shape vectors = replaced(nest.loops, inner, floorDiv(columns, lanes));
  e.when(e.threadInGrid() < e(elementCount(vectors)), [&] {
    const std::vector<Val> point = e.pointOf(e.threadInGrid(), vectors);
    e.at(0, std::span(point).first(inner), [&] {
      e.atLanes({.position = inner, .extent = columns, .lanes = lanes}, point[inner] * lanes, {},
                [&] { e.store(nest.store); });
    });
  });
}

void emitPointwise(Evaluator& e, const NestSpec& nest, int lanes) {
  const Val count = e(elementCount(nest.loops));
  auto emitElement = [&](Val offset) { e.at(0, e.pointOf(offset, nest.loops), [&] { e.store(nest.store); }); };
  if (lanes == 1) return e.when(e.threadInGrid() < count, [&] { emitElement(e.threadInGrid()); });

  const Variable first(e.block() * (kNestThreads * lanes));
  const Val end = min(first.get() + kNestThreads * lanes, count);
  e.ifAligned(
      [&] {
        emitVector(e, nest, lanes);
        first.set(end & -lanes);
      },
      [] {});
  e.code().loop(first.get() + e.thread(), end, kNestThreads, emitElement);
}

constexpr int kTile = 32;
/// One more than a row, so that a column lies in all banks.
constexpr int kTilePitch = kTile + 1;
constexpr int64_t kShortestTiledLoop = 8;
constexpr size_t kMostTiledLoads = 4;

struct Transposition {
  int across = 0;  // the loop along which `loads` are contiguous
  std::vector<Expr> loads;
  Shape tiles;
};

bool hasUnitStride(Dim offset, int position) {
  const std::optional<Linear> linear = linearIn(offset, position);
  return linear && linear->stride == 1;
}

void emitTransposing(Evaluator& e, const NestSpec& nest, const Transposition& plan) {
  const int inner = innermostOf(nest);
  const std::vector<Val> tile = e.pointOf(e.block(), plan.tiles);
  auto forTile = [&](bool lanesGoAcross, const std::function<void(Val slot)>& body) {
    for (int first = 0; first < kTile; first += kNestThreads / kWarp) {
      Val row = e.warp() + first;
      Val column = e.laneInWarp();
      if (lanesGoAcross) std::swap(row, column);
      std::vector<Val> point = tile;
      point[plan.across] = tile[plan.across] * kTile + row;
      point[inner] = tile[inner] * kTile + column;
      const Val hasRow = point[plan.across] < e(nest.loops[plan.across]);
      e.when(hasRow & (point[inner] < e(nest.loops[inner])),
             [&] { e.at(0, point, [&] { body(row * kTilePitch + column); }); });
    }
  };
  auto forLoads = [&](Val slot, const std::function<void(Expr, Val pointer)>& body) {
    Val memory = e.shared();
    for (Expr node : plan.loads) {
      body(node, advance(memory, slot, memoryKindOf(node->dtype)));
      memory = advance(memory, kTile * kTilePitch, memoryKindOf(node->dtype));
    }
  };
  forTile(true, [&](Val slot) {
    forLoads(slot, [&](Expr node, Val pointer) {
      store(pointer, e.loadAt(e.buffer(node->slot), memoryKindOf(node->dtype), node->dims[0]));
    });
  });
  syncBlock(e.code());
  forTile(false, [&](Val slot) {
    forLoads(slot, [&](Expr node, Val pointer) {
      e.define(node, decode(load(pointer, memoryKindOf(node->dtype)), node->dtype));
    });
    e.store(nest.store);
  });
}

}  // namespace

Stage pointwiseStage(const NestSpec& nest) {
  const int lanes = lanesOf(nest);
  LaunchPlan plan = costOf(nest.store.value, nest.loops);
  plan.items = ceilDiv(elementCount(nest.loops), kNestThreads * lanes);
  return {"", plan, CudaCode{.threads = kNestThreads, .emit = [=](Evaluator& e) { emitPointwise(e, nest, lanes); }}};
}

std::optional<Stage> transposingStage(const NestSpec& nest) {
  const int inner = innermostOf(nest);
  auto isShort = [&](int loop) { return provablyLess(nest.loops[loop], kShortestTiledLoop); };
  for (int across = inner - 1; across >= 0 && !isShort(inner); --across) {
    Transposition transposition = {.across = across, .tiles = nest.loops};
    int64_t sharedBytes = 0;
    for (Expr node : unguardedNodes(nest.store.value, ExprKind::Load)) {
      const Dim offset = node->dims[0];
      if (node->operands.empty() && offset.uses(inner) && !hasUnitStride(offset, inner) &&
          hasUnitStride(offset, across) && transposition.loads.size() < kMostTiledLoads) {
        transposition.loads.push_back(node);
        sharedBytes += kTile * kTilePitch * bytesOf(node->dtype);
      }
    }
    if (transposition.loads.empty() || isShort(across)) continue;
    for (const int loop : {across, inner}) transposition.tiles[loop] = ceilDiv(nest.loops[loop], kTile);
    LaunchPlan plan = costOf(nest.store.value, nest.loops);
    plan.items = elementCount(transposition.tiles);
    auto emit = [=](Evaluator& e) { emitTransposing(e, nest, transposition); };
    return Stage{"tiles", plan, CudaCode{.threads = kNestThreads, .sharedBytes = sharedBytes, .emit = emit}};
  }
  return std::nullopt;
}

std::vector<Stage> planStages(const NestSpec& spec, const StageContext& context) {
  if (elementCount(spec.loops) == 0) return {};
  NestSpec nest = spec;
  nest.store.value = withoutRowBuffer(nest.store.value, context.pool);
  if (!unguardedNodes(nest.store.value, ExprKind::Reduce).empty()) return reductionStages(nest, context);
  const Stage pointwise = pointwiseStage(nest);
  const std::optional<Stage> tiled = transposingStage(nest);
  if (!tiled) return {pointwise};
  // Tiles pay only while a fair part of each is used.
  constexpr int64_t kFewestElementsPerTile = 128;
  const Dim pays = isAtMost(tiled->plan.items * kFewestElementsPerTile, elementCount(nest.loops));
  return {onlyIf(pays, *tiled), onlyIf(isNot(pays), pointwise)};
}

}  // namespace vmx::compiler::cuda
