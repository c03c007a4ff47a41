#include "compiler/cpu/window_tile.h"

#include "compiler/cpu/byte_passes.h"
#include "compiler/cpu/conv_parts.h"
#include "compiler/cpu/shared_function.h"
#include "compiler/cpu/streaming.h"
#include "compiler/cpu/tile.h"

namespace vmx::compiler {
namespace {

Val integerAt(Val table, Val number) { return load(advance(table, number, Kind::I64), Kind::I64); }

int stepsPerFetchOf(const WindowTileForm& form) { return form.steps == kNarrowSteps ? kNarrowSteps : 1; }

/// Keeps `rows` by `vectors` sums in registers over all runs.
void emitStrip(Code& code, const WindowTile& tile, const WindowTileForm& form, int lanes, int rows, int vectors) {
  auto forEachSum = [&](const std::function<void(int, Val)>& body) {
    for (int i = 0; i < rows * vectors; ++i) {
      body(i, advanceFloats(tile.result, form.width * (i / vectors) + i % vectors * lanes));
    }
  };
  std::vector<Variable> sums;
  for (int i = 0; i < rows * vectors; ++i) sums.emplace_back(splat(code.real(0), lanes));

  const Variable weights(tile.weights);
  const Variable fetch(tile.fetch);
  const Variable fetchList(tile.fetchList);
  const int stepsPerFetch = stepsPerFetchOf(form);
  auto fetchWeights = [&] {
    prefetch(fetch.get(), true);
    if (stepsPerFetch > 1) {
      code.when(tile.fetchStep * stepsPerFetch > kCacheLineBytes, [&] {  // there are few tiles to share the fetching
        for (int k = 1; k < stepsPerFetch; ++k) prefetch(advance(fetch.get(), tile.fetchStep * k, Kind::I8), true);
      });
    }
    fetch.set(advance(fetch.get(), tile.fetchStep * stepsPerFetch, Kind::I8));
  };
  auto fetchListed = [&] {
    prefetch(load(fetchList.get(), Kind::Pointer), false);
    fetchList.set(advance(fetchList.get(), 1, Kind::Pointer));
  };
  auto step = [&](const std::vector<Val>& starts, Val element) {
    std::vector<Val> right;
    for (int i = 0; i < vectors; ++i) right.push_back(load(advanceFloats(weights.get(), i * lanes), Kind::F32, lanes));
    weights.set(advanceFloats(weights.get(), form.width));
    for (int row = 0; row < rows; ++row) {
      const Val left = splat(load(advanceFloats(starts[row], element), Kind::F32), lanes);
      for (int i = 0; i < vectors; ++i) {
        const Variable& sum = sums[row * vectors + i];
        sum.set(multiplyAdd(form.factors, left, right[i], sum.get()));
      }
    }
  };
  std::vector<Val> windows;
  for (int row = 0; row < rows; ++row) windows.push_back(advanceFloats(tile.image, integerAt(tile.rowOffsets, row)));
  code.loop(tile.runs, [&](Val run) {
    const Val offset = integerAt(tile.runOffsets, run);
    const Val mask = integerAt(tile.runMasks, run);
    std::vector<Val> starts;
    for (int row = 0; row < rows; ++row) {
      const Val start = advanceFloats(windows[row], offset);
      starts.push_back(form.masked ? select(equal(mask & (1 << row), 0), tile.zeros, start) : start);
    }
    if (form.singleElements) {
      fetchListed();
      return step(starts, 0);
    }
    code.loop(0, tile.length, form.steps, [&](Val element) {
      for (int k = 0; k < form.steps; ++k) {
        if (k % stepsPerFetch == 0) {
          fetchWeights();
          fetchListed();
        }
        step(starts, element + k);
      }
    });
  });
  code.when(convert(tile.accumulate, Kind::Bool), [&] {
    forEachSum(
        [&](int i, Val place) { sums[i].set(addSums(form.factors, sums[i].get(), load(place, Kind::F32, lanes))); });
  });
  forEachSum([&](int i, Val place) { store(place, sums[i].get()); });
}

/// Calls `body` through a function that is shared by the tiles of that form and `size`.
void callInForm(Code& code, const WindowTile& tile, const WindowTileForm& form, const std::string& size,
                const std::function<void(const WindowTile&)>& body) {
  const std::string name =
      fmt::format("windows_{}_{}_of_{}_steps{}{}{}", static_cast<int>(form.factors), size, form.width, form.steps,
                  form.masked ? "_masked" : "", form.singleElements ? "_single" : "");
  std::vector<Val> arguments = {tile.image, tile.rowOffsets, tile.runOffsets, tile.runMasks, tile.zeros,
                                tile.runs,  tile.length,     tile.weights,    tile.result,   tile.accumulate,
                                tile.fetch, tile.fetchStep,  tile.fetchList};
  if (tile.halves.exists()) arguments.push_back(tile.halves);
  callShared(code, name, arguments, [&](std::span<const Val> p) {
    body({p[0], p[1], p[2], p[3], p[4], p[5], p[6], p[7], p[8], p[9], p[10], p[11], p[12],
          tile.halves.exists() ? p[13] : Val()});
  });
}

void multiplyStrips(Evaluator& e, WindowTile tile, const WindowTileForm& form, Val rows, int mostRows) {
  Code& code = e.code();
  tile.halves = {};
  const int lanes = e.target().lanes;
  const int vectors = static_cast<int>((form.columns + lanes - 1) / lanes);
  const int stripVectors = accumulatorsFor(form.factors, e.target()) / mostRows;
  const int strips = (vectors + stripVectors - 1) / stripVectors;
  auto strip = [&](Val number, int width) {
    WindowTile part = tile;
    part.weights = advanceFloats(tile.weights, number * (stripVectors * lanes));
    part.result = advanceFloats(tile.result, number * (stripVectors * lanes));
    part.fetchStep = divideUnsigned(tile.fetchStep.as(code, Kind::I64) + (strips - 1), strips);
    part.fetch = advance(tile.fetch, number * part.fetchStep * tile.runs * tile.length, Kind::I8);
    if (stepsPerFetchOf(form) > 1) {  // the strips share the list
      const Val listed = divideUnsigned(tile.runs * tile.length, std::max(strips, stepsPerFetchOf(form)));
      part.fetchList = advance(tile.fetchList, number * listed, Kind::Pointer);
    }
    // Tiles share their rows evenly, so two sizes are enough.
    code.choose(rows, mostRows - 1, mostRows, [&](int count) {
      callInForm(code, part, form, fmt::format("{}x{}", count, width),
                 [&](const WindowTile& given) { emitStrip(code, given, form, lanes, count, width); });
    });
  };
  if (vectors >= stripVectors) {
    code.loop(code.integer(vectors / stripVectors), [&](Val number) { strip(number, stripVectors); });
  }
  if (vectors % stripVectors != 0) strip(code.integer(vectors / stripVectors), vectors % stripVectors);
}

/// A half of the split windows is the image of a tile with one run.
void multiplyInPasses(Evaluator& e, const WindowTile& tile, const WindowTileForm& form, int rows, int mostRows) {
  Code& code = e.code();
  const Val depth = tile.runs * tile.length;
  auto forRuns = [&](const auto& body) {
    code.loop(code.integer(rows), [&](Val row) {
      const Val window = advanceFloats(tile.image, integerAt(tile.rowOffsets, row));
      code.loop(tile.runs, [&](Val run) {
        const Val start = advanceFloats(window, integerAt(tile.runOffsets, run));
        const Val isOutside = equal((integerAt(tile.runMasks, run) >> row) & 1, 0);
        body({row, run * tile.length, select(isOutside, tile.zeros, start), tile.length});
      });
    });
  };
  WindowTileForm part = form;
  auto multiplyWhole = [&] {
    part.factors = Factors::SmallBytes;
    multiplyStrips(e, tile, part, code.integer(rows), mostRows);
  };
  auto multiplyHalf = [&](Factors factors, int pass, Val left) {
    WindowTile half = tile;
    half.image = left;
    half.rowOffsets = half.runOffsets = tile.halves;  // the first offset is 0
    store(half.rowOffsets, code.laneNumbers(kMostWindowRows, Kind::I64) * (depth * 2));
    half.runs = code.integer(1);
    half.length = depth;
    half.accumulate = tile.accumulate | pass;
    half.fetchStep = divideUnsigned(tile.fetchStep + 1, 2);
    half.fetch = advance(tile.fetch, depth * half.fetchStep * pass, Kind::I8);
    part.masked = false;
    part.factors = factors;
    multiplyStrips(e, half, part, code.integer(rows), mostRows);
  };
  emitBytePasses(code, e.target().lanes,
                 {forRuns, depth, advance(tile.halves, kMostWindowRows, Kind::I64), multiplyWhole, multiplyHalf});
}

}  // namespace

int stepsOf(const CpuTarget& target, Dim length) {
  if (target.hasNarrowTiles() && floorMod(length, kNarrowSteps) == 0) return kNarrowSteps;
  return floorMod(length, 2) == 0 ? 2 : 1;
}

int tileRowsOf(const CpuTarget& target, int64_t panelWidth) {
  constexpr int kFewestRows = 6;
  return panelWidth <= 2 * target.lanes && target.lanes > 8 ? kMostWindowRows : kFewestRows;
}

void multiplyWindowTile(Evaluator& e, const WindowTile& tile, const WindowTileForm& form, Val rows, int mostRows) {
  if (form.singleElements || !takesBytePasses(form.factors, e.target())) {
    return multiplyStrips(e, tile, form, rows, mostRows);
  }
  e.code().choose(rows, mostRows - 1, mostRows, [&](int count) {
    callInForm(e.code(), tile, form, fmt::format("{}_by_{}", count, form.columns),
               [&](const WindowTile& given) { multiplyInPasses(e, given, form, count, mostRows); });
  });
}

}  // namespace vmx::compiler
