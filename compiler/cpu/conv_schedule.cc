// A direct convolution is a product whose rows are the windows of neighbouring output pixels, read where they lie. The
// pixels of all images are counted through, so a tile may span rows and images, and a tap that falls outside the image
// reads zeros: borders run at full speed.
//
// A work item is a block of pixels times one panel of features. The panel is taken in pieces that stay in the
// second-level cache while the block's tiles pass over them and fetch the next.

#include "compiler/cpu/schedules.h"
#include "compiler/cpu/window_tile.h"
#include "compiler/shape/proof.h"

namespace vmx::compiler {
namespace {

constexpr int64_t kBlockPixels = 240;
constexpr int64_t kPieceDepth = 512;
constexpr int64_t kTableLength = kBlockPixels + kMostWindowRows;
constexpr int64_t kFewestChannelsForRuns = 5;

/// Whether each element of a window is a run of its own. Otherwise a run is the channels of one tap.
bool hasSingleElements(const ConvSpec& conv) {
  return conv.imageStrides.back() != 1 || provablyLess(conv.channels, kFewestChannelsForRuns);
}

Shape runsOf(const ConvSpec& conv) { return join(conv.taps, Shape{hasSingleElements(conv) ? conv.channels : 1}); }
Dim blocksOf(const ConvSpec& conv) { return ceilDiv(conv.pixels(), kBlockPixels); }
Shape itemsOf(const ConvSpec& conv) { return {conv.groups, blocksOf(conv), conv.panels()}; }

/// Where the parts of the scratch memory start, in bytes.
struct Scratch {
  explicit Scratch(const ConvSpec& conv)
      : zeros(kBlockPixels * conv.panelWidth * sizeof(float)),
        pixels(zeros + kPieceDepth * sizeof(float)),
        runs(pixels + (conv.rank() + 2) * kTableLength * sizeof(int64_t)),
        end(runs + (conv.rank() + 3) * elementCount(runsOf(conv)) * sizeof(int64_t)) {}

  Dim zeros;  // the sums come before them
  Dim pixels;
  Dim runs;
  Dim end;
};

class DirectSchedule {
 public:
  DirectSchedule(Evaluator& e, const ConvSpec& conv)
      : e_(e),
        code_(e.code()),
        conv_(conv),
        scratch_(conv),
        tileRows_(tileRowsOf(e.target(), conv.panelWidth)),
        runs_(elementCount(runsOf(conv))),
        runLength_(hasSingleElements(conv) ? 1 : conv.channels) {
    for (int axis = 0; axis < conv.rank(); ++axis) {
      const Dim reach = (conv.stops[axis] - 1) * conv.strides[axis] + spanOf(axis) - conv.before[axis];
      if (conv.before[axis] != 0 || !provablyAtMost(reach, conv.sizes[axis])) paddedAxes_.push_back(axis);
    }
  }

  void emit() {
    fillRunTables();
    const Variable tabulated(code_.integer(-1));
    e_.forItems(itemsOf(conv_), [&](std::span<const Val> item) {
      const Val blocks = e_(max(blocksOf(conv_), 1));
      const Val least = divideUnsigned(e_(conv_.pixels()), blocks);
      const Share block = shareOf(item[1], least, e_(conv_.pixels()) - least * blocks);
      code_.when(~equal(tabulated.get(), item[1]), [&] { fillPixelTables(block); });
      tabulated.set(item[1]);
      e_.at(conv_.groupPosition(), item[0], [&] { emitItem(item[0], block.count, item[2]); });
    });
  }

 private:
  struct Share {
    Val first;
    Val count;
  };

  /// One of several shares of `least` things, of which the first `longer` have one more.
  static Share shareOf(Val number, Val least, Val longer) {
    return {number * least + min(number, longer), least + convert(number < longer, Kind::I64)};
  }

  Dim spanOf(int axis) const { return (conv_.taps[axis] - 1) * conv_.dilations[axis] + 1; }
  Val scratchAt(Dim bytes) { return advance(e_.scratch(), e_(bytes), Kind::I8); }

  // The tables of int64. Those of the pixels hold the batch, the stop on each axis, and the window's offset. Those of
  // the runs hold the distance from the window's corner on each axis, the offset, all rows, and the rows that have it.
  Val pixelEntry(int table, Val pixel) {
    return advance(scratchAt(scratch_.pixels + table * kTableLength * sizeof(int64_t)), pixel, Kind::I64);
  }
  Val runEntry(int table, Val run) {
    return advance(scratchAt(scratch_.runs + table * runs_ * sizeof(int64_t)), run, Kind::I64);
  }
  Val windowOffset(Val pixel) { return pixelEntry(conv_.rank() + 1, pixel); }
  Val runOffset(Val run) { return runEntry(conv_.rank(), run); }
  Val fullMask(Val run) { return runEntry(conv_.rank() + 1, run); }
  Val borderMask(Val run) { return runEntry(conv_.rank() + 2, run); }

  std::vector<Val> digitsOf(Val number, const Shape& extents) {
    std::vector<Val> digits(extents.size());
    for (size_t axis = extents.size() - 1; axis > 0; --axis) {
      const Val quotient = divideUnsigned(number, e_(max(extents[axis], 1)));
      digits[axis] = number - quotient * e_(extents[axis]);
      number = quotient;
    }
    digits[0] = number;
    return digits;
  }

  void fillRunTables() {
    code_.loop(e_(runs_), [&](Val run) {
      const std::vector<Val> tap = digitsOf(run, runsOf(conv_));
      Val offset = tap.back() * e_(conv_.imageStrides.back());
      for (int axis = 0; axis < conv_.rank(); ++axis) {
        const Val distance = tap[axis] * e_(conv_.dilations[axis]);
        store(runEntry(axis, run), distance);
        offset = offset + distance * e_(conv_.imageStrides[axis + 1]);
      }
      store(runOffset(run), offset);
      store(fullMask(run), code_.integer(-1));
    });
    if (paddedAxes_.empty()) return;
    const int lanes = e_.target().lanes;
    code_.loop(0, e_(min(runLength_, kPieceDepth)), lanes,
               [&](Val at) { store(advance(scratchAt(scratch_.zeros), at, Kind::F32), splat(code_.real(0), lanes)); });
  }

  Val cornerOf(int axis, Val stop) { return stop * e_(conv_.strides[axis]) - e_(conv_.before[axis]); }

  /// Goes along the last axis by vectors. The entries after the block's last repeat that one.
  void fillPixelTables(const Share& block) {
    const int last = conv_.rank();
    const Variable done(code_.integer(0));
    code_.loopWhile([&] { return done.get() < block.count; },
                    [&] {
                      const Val start = done.get();
                      std::vector<Val> at = digitsOf(block.first + start, join(Shape{conv_.batch}, conv_.stops));
                      const Val first = at[last];
                      const Val count = min(e_(conv_.stops.back()) - first, block.count - start);
                      code_.loop(0, count + (kMostWindowRows - 1), kMostWindowRows, [&](Val step) {
                        const Val pixel = min(step, count);
                        at[last] = first + min(pixel + code_.laneNumbers(kMostWindowRows, Kind::I64), count - 1);
                        storePixels(start + pixel, at);
                      });
                      done.set(start + count);
                    });
  }

  void storePixels(Val pixel, const std::vector<Val>& at) {
    Val offset = at[0] * e_(conv_.imageStrides[0]);
    for (int axis = 0; axis < conv_.rank(); ++axis) {
      offset = offset + cornerOf(axis, at[axis + 1]) * e_(conv_.imageStrides[axis + 1]);
    }
    store(windowOffset(pixel), offset);
    for (int k = 0; k <= conv_.rank(); ++k) store(pixelEntry(k, pixel), splat(at[k], kMostWindowRows));
  }

  /// A piece is several whole runs, or a part of one.
  void emitItem(Val group, Val pixels, Val panel) {
    const Dim parts = max(ceilDiv(runLength_, kPieceDepth), 1);
    const Dim partLength = ceilDiv(runLength_, parts);
    const Dim bundles = max(ceilDiv(runs_, floorDiv(kPieceDepth, max(partLength, 1))), 1);
    const Dim bundleRuns = ceilDiv(runs_, bundles);
    const Val weights = advance(e_.buffer(conv_.weightsBuffer),
                                (group * e_(conv_.panels()) + panel) * e_(conv_.depth() * conv_.panelWidth), Kind::F32);
    const Val image =
        advance(e_.buffer(conv_.imageBuffer),
                e_(conv_.imageOffset) + group * e_(conv_.channels * conv_.imageStrides.back()), Kind::F32);
    code_.loop(e_(bundles * parts), [&](Val piece) {
      const std::vector<Val> at = digitsOf(piece, {bundles, parts});
      const Val run = at[0] * e_(bundleRuns);
      const Val element = at[1] * e_(partLength);
      const WindowTile tile = {
          .image = advance(image, element, Kind::F32),
          .runOffsets = runOffset(run),
          .zeros = scratchAt(scratch_.zeros),
          .runs = min(e_(runs_) - run, e_(bundleRuns)),
          .length = min(e_(runLength_) - element, e_(partLength)),
          .weights = advance(weights, (run * e_(runLength_) + element) * conv_.panelWidth, Kind::F32),
          .stride = conv_.panelWidth,
          .accumulate = piece};
      emitPiece(tile, run, pixels, panel, equal(piece + 1, e_(bundles * parts)));
    });
  }

  void emitPiece(WindowTile tile, Val firstRun, Val pixels, Val panel, Val isLast) {
    const Val tiles = max(divideUnsigned(pixels + (tileRows_ - 1), tileRows_), 1);
    const Val least = divideUnsigned(pixels, tiles);
    const Val depth = tile.runs * tile.length;
    const int64_t rowBytes = conv_.panelWidth * sizeof(float);
    tile.fetchStep = divideUnsigned(tiles + (rowBytes - 1), tiles);
    code_.loop(tiles, [&](Val number) {
      const Share rows = shareOf(number, least, pixels - least * tiles);
      tile.rowOffsets = windowOffset(rows.first);
      // Sums that are complete after one piece need no place of their own.
      const Val place = select(isLast & equal(tile.accumulate, 0), 0, number * (tileRows_ * conv_.panelWidth));
      tile.result = advance(e_.scratch(), place, Kind::F32);
      tile.fetch = advance(tile.weights, depth * (number * tile.fetchStep + rowBytes), Kind::I8);
      multiply(tile, firstRun, rows, panel);
      code_.when(isLast, [&] { emitTail(tile.result, rows, panel); });
    });
  }

  void multiply(WindowTile tile, Val firstRun, const Share& rows, Val panel) {
    auto inForm = [&](bool masked) {
      auto ofColumns = [&](int64_t columns) {
        multiplyWindowTile(e_, tile, {columns, hasSingleElements(conv_), masked}, rows.count, tileRows_);
      };
      const Dim rest = conv_.features - (conv_.panels() - 1) * conv_.panelWidth;
      if (!rest.isConstant() || rest == conv_.panelWidth) return ofColumns(conv_.panelWidth);
      if (conv_.panels() == 1) return ofColumns(rest.constant());
      code_.when(
          panel + 1 < e_(conv_.panels()), [&] { ofColumns(conv_.panelWidth); }, [&] { ofColumns(rest.constant()); });
    };
    tile.runMasks = fullMask(firstRun);
    // Long runs hide the cost of the masks, so one function serves all of them.
    if (paddedAxes_.empty()) return inForm(!hasSingleElements(conv_));
    const Val touchesBorder = maskBorder(firstRun, tile.runs, rows.first);
    tile.runMasks = select(touchesBorder, borderMask(firstRun), tile.runMasks);
    if (!hasSingleElements(conv_)) return inForm(true);
    code_.when(touchesBorder, [&] { inForm(true); }, [&] { inForm(false); });
  }

  /// Says whether a tile's windows leave the image, and if so fills in the masks of the runs.
  Val maskBorder(Val firstRun, Val runs, Val firstPixel) {
    std::vector<Val> corners(conv_.rank());
    Val leaves = code_.integer(0, Kind::Bool);
    for (const int axis : paddedAxes_) {
      corners[axis] = cornerOf(axis, load(pixelEntry(axis + 1, firstPixel), Kind::I64, kMostWindowRows));
      leaves = leaves | (corners[axis] < 0) | (corners[axis] > e_(conv_.sizes[axis] - spanOf(axis)));
    }
    const Val touchesBorder = ~equal(laneBits(leaves) & ((1 << tileRows_) - 1), 0);
    code_.loop(firstRun, select(touchesBorder, firstRun + runs, firstRun), 1, [&](Val run) {
      Val inside = code_.integer(1, Kind::Bool);
      for (const int axis : paddedAxes_) {
        inside = inside & lessUnsigned(corners[axis] + load(runEntry(axis, run), Kind::I64), e_(conv_.sizes[axis]));
      }
      store(borderMask(run), laneBits(inside));
    });
    return touchesBorder;
  }

  void emitTail(Val sums, const Share& rows, Val panel) {
    Evaluator::Span columns = {
        .position = conv_.featurePosition(), .extent = conv_.features, .begin = panel * conv_.panelWidth};
    columns.end = min(columns.begin + conv_.panelWidth, e_(conv_.features));
    code_.loop(rows.count, [&](Val row) {
      std::vector<Val> at;
      for (int k = 0; k <= conv_.rank(); ++k) at.push_back(load(pixelEntry(k, rows.first + row), Kind::I64));
      e_.at(0, at, [&] {
        e_.forLanes(columns, {conv_.store.value}, [&](Val column) {
          const Val sum = advance(sums, row * conv_.panelWidth + (column - columns.begin), Kind::F32);
          e_.withResult(load(sum, Kind::F32, e_.target().lanes), [&] { e_.store(conv_.store); });
        });
      });
    });
  }

  Evaluator& e_;
  Code& code_;
  const ConvSpec& conv_;
  Scratch scratch_;
  int tileRows_;
  Dim runs_;
  Dim runLength_;
  std::vector<int> paddedAxes_;
};

}  // namespace

std::vector<Stage> planCpuStages(const ConvSpec& conv, const StageContext&) {
  const Dim elements =
      conv.batch * elementCount(conv.sizes) * conv.channels + (conv.depth() + conv.pixels()) * conv.features;
  const LaunchPlan plan = {.items = elementCount(itemsOf(conv)),
                           .scratchBytes = Scratch(conv).end,
                           .flops = conv.groups * conv.pixels() * conv.features * conv.depth() * 2,
                           .bytes = conv.groups * elements * sizeof(float)};
  return {{"", plan, CpuCode{[conv](Evaluator& e) { DirectSchedule(e, conv).emit(); }}}};
}

}  // namespace vmx::compiler
