#include "compiler/cpu/window_tile.h"

#include "compiler/cpu/conv_parts.h"
#include "compiler/cpu/shared_function.h"

namespace vmx::compiler {
namespace {

Val integerAt(Val table, Val number) { return load(advance(table, number, Kind::I64), Kind::I64); }

/// Keeps `rows` by `vectors` sums in registers over all runs.
void emitStrip(Code& code, const WindowTile& tile, const WindowTileForm& form, int lanes, int rows, int vectors) {
  auto forEachSum = [&](const std::function<void(int, Val)>& body) {
    for (int i = 0; i < rows * vectors; ++i) {
      body(i, advanceFloats(tile.result, form.width * (i / vectors) + i % vectors * lanes));
    }
  };
  std::vector<Variable> sums;
  for (int i = 0; i < rows * vectors; ++i) sums.emplace_back(splat(code.real(0), lanes));
  code.when(convert(tile.accumulate, Kind::Bool),
            [&] { forEachSum([&](int i, Val place) { sums[i].set(load(place, Kind::F32, lanes)); }); });

  const Variable weights(tile.weights);
  const Variable fetch(tile.fetch);
  const Variable fetchList(tile.fetchList);
  auto step = [&](const std::vector<Val>& starts, Val element) {
    prefetch(load(fetchList.get(), Kind::Pointer), false);
    fetchList.set(advance(fetchList.get(), 1, Kind::Pointer));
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
    if (form.singleElements) return step(starts, 0);
    const int unrolled = form.evenLength ? 2 : 1;
    code.loop(0, tile.length, unrolled, [&](Val element) {
      for (int k = 0; k < unrolled; ++k) {
        prefetch(fetch.get(), true);
        fetch.set(advance(fetch.get(), tile.fetchStep, Kind::I8));
        step(starts, element + k);
      }
    });
  });
  forEachSum([&](int i, Val place) { store(place, sums[i].get()); });
}

void callStrip(Evaluator& e, const WindowTile& tile, const WindowTileForm& form, int rows, int vectors) {
  Code& code = e.code();
  const std::string name = fmt::format("windows_{}_{}x{}_of_{}{}{}", static_cast<int>(form.factors), rows, vectors,
                                       form.width, form.masked ? "_masked" : "",
                                       form.singleElements ? "_single"
                                       : form.evenLength   ? "_even"
                                                           : "");
  callShared(code, name,
             {tile.image, tile.rowOffsets, tile.runOffsets, tile.runMasks, tile.zeros, tile.runs, tile.length,
              tile.weights, tile.result, tile.accumulate, tile.fetch, tile.fetchStep, tile.fetchList},
             [&](std::span<const Val> p) {
               const WindowTile given = {p[0], p[1], p[2], p[3],  p[4],  p[5], p[6],
                                         p[7], p[8], p[9], p[10], p[11], p[12]};
               emitStrip(code, given, form, e.target().lanes, rows, vectors);
             });
}

}  // namespace

int tileRowsOf(const CpuTarget& target, int64_t panelWidth) {
  constexpr int kFewestRows = 6;
  return panelWidth <= 2 * target.lanes && target.lanes > 8 ? kMostWindowRows : kFewestRows;
}

void multiplyWindowTile(Evaluator& e, const WindowTile& tile, const WindowTileForm& form, Val rows, int mostRows) {
  Code& code = e.code();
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
    // Tiles share their rows evenly, so two sizes are enough.
    code.choose(rows, mostRows - 1, mostRows, [&](int count) { callStrip(e, part, form, count, width); });
  };
  if (vectors >= stripVectors) {
    code.loop(code.integer(vectors / stripVectors), [&](Val number) { strip(number, stripVectors); });
  }
  if (vectors % stripVectors != 0) strip(code.integer(vectors / stripVectors), vectors % stripVectors);
}

}  // namespace vmx::compiler
