#include "compiler/cpu/tile.h"

#include <array>
#include <bit>

#include "compiler/cpu/byte_passes.h"
#include "compiler/cpu/shared_function.h"
#include "compiler/cpu/shares.h"
#include "compiler/cpu/streaming.h"

namespace vmx::compiler {
namespace {

/// Keeps `rows` by `vectors` sums in registers over the whole depth.
void emitStrip(Code& code, Factors factors, const Tile& tile, const CpuTarget& target, int rows, int vectors,
               Val column, Val fetch, int fetches) {
  const int lanes = target.lanes;
  auto place = [&](int row, int vector) {
    return advanceFloats(tile.result, tile.resultStride * row + column + vector * lanes);
  };
  auto forEachSum = [&](const std::function<void(int, int, int)>& body) {
    for (int i = 0; i < rows * vectors; ++i) body(i, i / vectors, i % vectors);
  };
  std::vector<Variable> sums;
  forEachSum([&](int, int, int) { sums.emplace_back(splat(code.real(0), lanes)); });

  std::vector<Val> leftRows;
  for (int row = 0; row < rows; ++row) leftRows.push_back(advanceFloats(tile.left, tile.leftStride * row));
  auto step = [&](Val k, const Code::Body& fetchLines) {
    std::vector<Val> right;
    for (int vector = 0; vector < vectors; ++vector) {
      right.push_back(loadFactors(factors, tile.panel, k * kPanelWidth + (column + vector * lanes), lanes));
    }
    fetchLines();
    for (int row = 0; row < rows; ++row) {
      const Val left = splat(load(advanceFloats(leftRows[row], k), Kind::F32), lanes);
      for (int vector = 0; vector < vectors; ++vector) {
        const Variable& sum = sums[row * vectors + vector];
        sum.set(multiplyAdd(factors, left, right[vector], sum.get()));
      }
    }
  };
  auto line = [&](Val k, int i) { return advance(fetch, (k * fetches + i) * tile.fetchStep, Kind::I8); };
  Val done = 0;
  // From four tiles on, one cache line can serve several steps, and nearly all tiles have this many rows.
  if (target.hasNarrowTiles() && !tile.streamEnd.exists() && rows >= kTileRows - 1) {
    done = select(tile.fetchStep * (kNarrowSteps * fetches) <= kCacheLineBytes, tile.depth & -kNarrowSteps, 0);
    code.loop(0, done, kNarrowSteps, [&](Val k) {
      prefetch(line(k, 0), true);
      for (int i = 0; i < kNarrowSteps; ++i) step(k + i, [] {});
    });
  }
  code.loop(done, tile.depth, 1, [&](Val k) {
    step(k, [&] {
      if (!tile.streamEnd.exists()) {
        for (int i = 0; i < fetches; ++i) prefetch(line(k, i), true);
      } else if (fetches > 0) {
        fetchLinesAhead(line(k, 0), fetches, tile.streamEnd);
      }
    });
  });
  code.when(convert(tile.accumulate, Kind::Bool), [&] {
    forEachSum([&](int i, int row, int vector) {
      sums[i].set(addSums(factors, sums[i].get(), load(place(row, vector), Kind::F32, lanes)));
    });
  });
  forEachSum([&](int i, int row, int vector) { store(place(row, vector), sums[i].get()); });
}

void emitTileOfRows(Code& code, const CpuTarget& target, Factors factors, Tile tile, int rows) {
  const int lanes = target.lanes;
  const int vectors =
      std::min<int>(kPanelWidth / lanes, std::bit_floor<unsigned>(accumulatorsFor(factors, target) / rows));
  const int strips = kPanelWidth / (vectors * lanes);
  // A tile that may be alone fetches all the cache lines in a row of the next panel, and one of two tiles half of them.
  const int lines = factors == Factors::F16 || factors == Factors::Bf16 ? 2 : 4;
  const bool mayBeAlone = tile.streamEnd.exists() || target.hasNarrowTiles();
  const int fetches = std::max((mayBeAlone ? lines : 2) / strips, 1);
  const Val perStrip = divideUnsigned(tile.fetchStep, strips);
  tile.fetchStep = divideUnsigned(perStrip, fetches);
  if (strips == 1 && lanes == kWidestVector) {
    code.choose(divideUnsigned(tile.columns + (lanes - 1), lanes), 1, vectors, [&](int used) {
      emitStrip(code, factors, tile, target, rows, used, code.integer(0), tile.fetch, used == vectors ? fetches : 0);
    });
    return;
  }
  const int width = vectors * lanes;
  code.loop(0, tile.columns, width, [&](Val column) {
    const Val fetch = advance(tile.fetch, divideUnsigned(column, width) * tile.depth * perStrip, Kind::I8);
    emitStrip(code, factors, tile, target, rows, vectors, column, fetch, fetches);
  });
}

void multiplyInPasses(Evaluator& e, const Tile& tile) {
  auto forRuns = [&](const auto& body) {
    e.code().loop(tile.rows,
                  [&](Val row) { body({row, 0, advanceFloats(tile.left, row * tile.leftStride), tile.depth}); });
  };
  auto multiplyHalf = [&](Factors factors, int pass, Val left) {
    Tile half = tile;
    half.left = left;
    half.leftStride = tile.depth * 2;
    half.accumulate = tile.accumulate | pass;
    half.fetchStep = divideUnsigned(tile.fetchStep, 2);
    half.fetch = advance(tile.fetch, tile.depth * half.fetchStep * pass, Kind::I8);
    multiplyTile(e, half, factors);
  };
  emitBytePasses(e.code(), e.target().lanes,
                 {forRuns, tile.depth, tile.halves, [&] { multiplyTile(e, tile, Factors::SmallBytes); }, multiplyHalf});
}

/// Writes a square of `lanes` rows that lie one after another to a panel, transposed.
void transposeSquare(Code& code, int lanes, Val square, Val panel) {
  callShared(code, "transpose_square", {square, panel}, [&](std::span<const Val> p) {
    std::vector<Val> vectors;
    for (int i = 0; i < lanes; ++i) vectors.push_back(load(advanceFloats(p[0], i * lanes), Kind::F32, lanes));
    transposeVectors(vectors);
    for (int i = 0; i < lanes; ++i) store(advanceFloats(p[1], i * kPanelWidth), vectors[i]);
  });
}

}  // namespace

void transposeVectors(std::vector<Val>& vectors) {
  const int count = static_cast<int>(vectors.size());
  std::array<std::vector<int>, 2> zips;
  for (int i = 0; i < 2 * count; ++i) zips[i / count].push_back(i / 2 + i % 2 * count);
  for (int round = 1; round < count; round *= 2) {
    std::vector<Val> zipped;
    for (int i = 0; i < count; ++i)
      zipped.push_back(pickLanes(vectors[i / 2], vectors[i / 2 + count / 2], zips[i % 2]));
    vectors = std::move(zipped);
  }
}

void multiplyTile(Evaluator& e, const Tile& tile, Factors factors) {
  const bool streams = tile.streamEnd.exists();
  if (!streams && takesBytePasses(factors, e.target())) return multiplyInPasses(e, tile);
  callShared(
      e.code(), fmt::format("multiply_tile_{}{}", static_cast<int>(factors), streams ? "_streaming" : ""),
      {tile.left, tile.leftStride, tile.panel, tile.depth, tile.result, tile.resultStride, tile.rows, tile.columns,
       tile.accumulate, tile.fetch.exists() ? tile.fetch : tile.panel, tile.fetchStep, streams ? tile.streamEnd : 0},
      [&](std::span<const Val> p) {
        const Tile given = {p[0], p[1], p[2], p[3], p[4], p[5], p[6], p[7], p[8], p[9], p[10], streams ? p[11] : Val()};
        e.code().choose(given.rows, 1, kTileRows,
                        [&](int rows) { emitTileOfRows(e.code(), e.target(), factors, given, rows); });
      });
}

Val streamPanels(Evaluator& e, const MatMulSpec& product, Dim panelBytes, int64_t fewRows) {
  auto panelAt = [&](Val item) { return advance(e.buffer(product.packedBuffer), item * e(panelBytes), Kind::I8); };
  const Val end = panelAt(e.endOfItems());
  e.code().when(e(product.rows) <= fewRows, [&] { startStream(panelAt(e.firstItem()), end); });
  return end;
}

void storeTile(Evaluator& e, const MatMulSpec& product, Val sums, Val firstRow, Val rows, Val panel) {
  const Val first = panel * kPanelWidth;
  const Evaluator::Span columns = {product.columnPosition(), product.columns, first,
                                   min(first + kPanelWidth, e(product.columns))};
  const Kind kind = product.panels.isExact() ? Kind::I32 : Kind::F32;
  e.code().loop(rows, [&](Val row) {
    e.at(product.rowPosition(), firstRow + row, [&] {
      e.forLanes(columns, {product.store.value}, [&](Val column) {
        const Val place = advance(sums, row * kPanelWidth + (column - first), kind);
        e.withResult(load(place, kind, e.target().lanes), [&] { e.store(product.store); });
      });
    });
  });
}

void forTiles(Code& code, Val rows, const std::function<void(Val, Val, Val)>& body) {
  const Val tiles = tileCount(rows);
  const EvenShares shares(rows, tiles);
  code.loop(tiles, [&](Val tile) {
    const Share share = shares[tile];
    body(tile, share.first, share.count);
  });
}

void packPanel(Evaluator& e, Expr element, const Evaluator::Span& rows, const Evaluator::Span& columns, Val panel) {
  Code& code = e.code();
  const int lanes = e.target().lanes;
  auto place = [&](Val row, Val column) {
    return advanceFloats(panel, (row - rows.begin) * kPanelWidth + (column - columns.begin));
  };
  auto vector = [&] { return splat(e.maskedOr(e(element), 0), lanes); };

  if (contiguousLoads(element, columns.position) >= contiguousLoads(element, rows.position)) {
    code.loop(rows.begin, rows.end, 1, [&](Val row) {
      e.at(rows.position, row,
           [&] { e.forLanes(columns, {element}, [&](Val column) { store(place(row, column), vector()); }); });
    });
    return;
  }
  const Val square = code.stack(lanes * lanes * sizeof(float));
  code.loop(columns.begin, columns.end, lanes, [&](Val column) {
    e.forLanes(rows, {}, [&](Val row) {
      code.loop(lanes, [&](Val i) {
        e.at(columns.position, min(column + i, columns.end - 1),
             [&] { store(advanceFloats(square, i * lanes), vector()); });
      });
      transposeSquare(code, lanes, square, place(row, column));
    });
  });
}

}  // namespace vmx::compiler
