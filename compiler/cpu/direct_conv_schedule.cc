// A direct convolution is a product whose rows are the windows of neighbouring output pixels, read where they lie. The
// pixels of all images are counted through, so a tile may span rows and images, and a tap that falls outside the image
// reads zeros: borders run at full speed.
//
// A work item is a block of pixels times one panel of features. The panel is taken in pieces that stay in the
// second-level cache while the block's tiles pass over them and fetch the next.

#include "compiler/cpu/conv_parts.h"
#include "compiler/cpu/depth_blocks.h"
#include "compiler/cpu/streaming.h"
#include "compiler/cpu/window_tile.h"
#include "compiler/shape/proof.h"

namespace vmx::compiler {
namespace {

constexpr int64_t kBlockPixels = 240;
constexpr int64_t kConvPieceDepth = 384;
constexpr int64_t kTableLength = kBlockPixels + kMostWindowRows;
constexpr int64_t kFewestChannelsForRuns = 5;
/// Room for the lines of a tile's next windows, of its results, and of what its tail reads.
constexpr int64_t kFetchListLength = kConvPieceDepth + kMostWindowRows;
constexpr size_t kMostFetchedOperands = 4;
constexpr int64_t kConvHalvesBytes = kMostWindowRows * (sizeof(int64_t) + 2 * kConvPieceDepth * sizeof(int32_t));

/// Whether each element of a window is a run of its own. Otherwise a run is the channels of one tap.
bool hasSingleElements(const ConvSpec& conv) {
  return conv.imageStrides.back() != 1 || provablyLess(conv.channels, kFewestChannelsForRuns);
}

Shape runsOf(const ConvSpec& conv) { return join(conv.taps, Shape{hasSingleElements(conv) ? conv.channels : 1}); }

/// Few items are made a multiple of the threads.
Dim blocksOf(const ConvSpec& conv, Dim threads) {
  const Dim least = ceilDiv(conv.pixels(), kBlockPixels);
  const Dim items = least * conv.groups * conv.panels();
  const Dim isEven = either(isEqual(floorMod(items, threads), 0), isLess(threads * 8, items));
  return select(isEven, least, min(roundUp(least, threads), ceilDiv(conv.pixels(), kMostWindowRows)));
}

/// The store with one loop variable, at position 0, for all the pixels, if that needs no division.
std::optional<Store> flatStoreOf(const ConvSpec& conv, ShapeScope& scope, ExprPool& pool) {
  const Index at = unflatten(scope.index(0, conv.pixels()), join(Shape{conv.batch}, conv.stops));
  bool divides = false;
  auto flat = [&](Dim dim) {
    dim = substituteIndices(dim, at);
    divides = divides || !divisionsOf(dim, indexBit(0)).empty();
    return dim;
  };
  const Store store = {conv.store.buffer, flat(conv.store.offset), pool.mapDims(conv.store.value, flat)};
  return divides ? std::nullopt : std::optional(store);
}

/// Where the parts of the scratch memory start, in bytes.
struct ConvScratch {
  explicit ConvScratch(const ConvSpec& conv)
      : totals(kBlockPixels * conv.panelWidth * sizeof(float)),
        // A piece is at least a third full.
        zeros(totals + totals * DepthBlocks::needTotals(ceilDiv(conv.depth() * 3, kConvPieceDepth))),
        fetchList(zeros + kConvPieceDepth * sizeof(float)),
        halves(fetchList + kFetchListLength * sizeof(int64_t)),
        pixels(halves + (conv.operandType == DType::U8 ? kConvHalvesBytes : 0)),
        runs(pixels + (conv.rank() + 2) * kTableLength * sizeof(int64_t)),
        end(runs + (conv.rank() + 3) * elementCount(runsOf(conv)) * sizeof(int64_t)) {}

  Dim totals;  // the sums come before them
  Dim zeros;
  Dim fetchList;
  Dim halves;
  Dim pixels;
  Dim runs;
  Dim end;
};

class DirectSchedule {
 public:
  DirectSchedule(Evaluator& e, const ConvSpec& conv, Dim blocks)
      : e_(e),
        code_(e.code()),
        conv_(conv),
        blocks_(blocks),
        flatStore_(flatStoreOf(conv, e.scope(), pool_)),
        scratch_(conv),
        tileRows_(tileRowsOf(e.target(), conv.panelWidth)),
        runs_(elementCount(runsOf(conv))),
        runLength_(hasSingleElements(conv) ? 1 : conv.channels),
        steps_(stepsOf(e.target(), runLength_)) {
    for (int axis = 0; axis < conv.rank(); ++axis) {
      const Dim reach = (conv.stops[axis] - 1) * conv.strides[axis] + spanOf(axis) - conv.before[axis];
      if (conv.before[axis] != 0 || !provablyAtMost(reach, conv.sizes[axis])) paddedAxes_.push_back(axis);
    }
  }

  void emit() {
    fillRunTables();
    const Variable tabulated(code_.integer(-1));
    const EvenShares blocks(e_(conv_.pixels()), e_(blocks_));
    e_.forItems({conv_.groups, blocks_, conv_.panels()}, [&](std::span<const Val> item) {
      block_ = blocks[item[1]];
      code_.when(~equal(tabulated.get(), item[1]), [&] { fillPixelTables(block_); });
      tabulated.set(item[1]);
      e_.at(conv_.groupPosition(), item[0], [&] { emitItem(item[0], block_.count, item[2]); });
    });
  }

 private:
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
  Val fetchEntry(Val number) { return advance(scratchAt(scratch_.fetchList), number, Kind::Pointer); }
  Val windowOffset(Val pixel) { return pixelEntry(conv_.rank() + 1, pixel); }
  Val runOffset(Val run) { return runEntry(conv_.rank(), run); }
  Val fullMask(Val run) { return runEntry(conv_.rank() + 1, run); }
  Val borderMask(Val run) { return runEntry(conv_.rank() + 2, run); }

  void fillRunTables() {
    code_.loop(e_(runs_), [&](Val run) {
      const std::vector<Val> tap = digitsOf(e_, run, runsOf(conv_));
      Val offset = tap.back() * e_(conv_.imageStrides.back());
      for (int axis = 0; axis < conv_.rank(); ++axis) {
        const Val distance = tap[axis] * e_(conv_.dilations[axis]);
        store(runEntry(axis, run), distance);
        offset = offset + distance * e_(conv_.imageStrides[axis + 1]);
      }
      store(runOffset(run), offset);
      store(fullMask(run), code_.integer(-1));
    });
    code_.loop(0, e_(min(conv_.depth(), kConvPieceDepth)), kMostWindowRows,
               [&](Val at) { store(fetchEntry(at), splat(e_.scratch(), kMostWindowRows)); });
    if (paddedAxes_.empty()) return;
    const int lanes = e_.target().lanes;
    code_.loop(0, e_(min(runLength_, kConvPieceDepth)), lanes,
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
                      std::vector<Val> at = digitsOf(e_, block.first + start, join(Shape{conv_.batch}, conv_.stops));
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
    const Dim parts = max(ceilDiv(runLength_, kConvPieceDepth), 1);
    const Dim partLength = parts == 1 ? runLength_ : roundUp(ceilDiv(runLength_, parts), std::max(steps_, 2));
    const Dim bundles = max(ceilDiv(runs_, floorDiv(kConvPieceDepth, max(partLength, 1))), 1);
    const Dim bundleRuns = ceilDiv(runs_, bundles);
    const Val weights = advance(e_.buffer(conv_.weightsBuffer),
                                (group * e_(conv_.panels()) + panel) * e_(conv_.depth() * conv_.panelWidth), Kind::F32);
    const Val image =
        advance(e_.buffer(conv_.imageBuffer),
                e_(conv_.imageOffset) + group * e_(conv_.channels * conv_.imageStrides.back()), Kind::F32);
    const DepthBlocks blocks(e_, bundles * parts, kBlockPixels * conv_.panelWidth, conv_.operandType == DType::U8);
    code_.loop(e_(bundles * parts), [&](Val piece) {
      const std::vector<Val> at = digitsOf(e_, piece, {bundles, parts});
      const Val run = at[0] * e_(bundleRuns);
      const Val element = at[1] * e_(partLength);
      const WindowTile tile = {
          .image = advance(image, element, Kind::F32),
          .runOffsets = runOffset(run),
          .zeros = scratchAt(scratch_.zeros),
          .runs = min(e_(runs_) - run, e_(bundleRuns)),
          .length = min(e_(runLength_) - element, e_(partLength)),
          .weights = advance(weights, (run * e_(runLength_) + element) * conv_.panelWidth, Kind::F32),
          .accumulate = blocks.accumulates(piece),
          .fetchList = fetchEntry(0),
          .halves = conv_.operandType == DType::U8 ? scratchAt(scratch_.halves) : Val()};
      emitPiece(tile, run, pixels, panel, blocks, piece, equal(piece + 1, e_(bundles * parts)));
    });
  }

  void emitPiece(WindowTile tile, Val firstRun, Val pixels, Val panel, const DepthBlocks& blocks, Val piece,
                 Val isLast) {
    const Val tiles = max(divideUnsigned(pixels + (tileRows_ - 1), tileRows_), 1);
    const EvenShares rowsOf(pixels, tiles);
    const Val depth = tile.runs * tile.length;
    const int64_t rowBytes = conv_.panelWidth * sizeof(float);
    tile.fetchStep = divideUnsigned(tiles + (rowBytes - 1), tiles);
    code_.loop(tiles, [&](Val number) {
      const Share rows = rowsOf[number];
      tile.rowOffsets = windowOffset(rows.first);
      // Sums that are complete after one piece need no place of their own.
      const Val place = select(isLast & equal(piece, 0), 0, number * (tileRows_ * conv_.panelWidth));
      tile.result = advance(e_.scratch(), place, Kind::F32);
      tile.fetch = advance(tile.weights, depth * (number * tile.fetchStep + rowBytes), Kind::I8);
      listFetches(tile, rows, panel, isLast);
      auto by = [&](Factors factors) { multiply(factors, tile, firstRun, rows, panel); };
      conv_.operandType == DType::U8 ? withByteFactors(e_, Factors::Bytes, by) : by(Factors::F32);
      blocks.collect(piece, isLast, tile.result, rows.count * conv_.panelWidth);
      code_.when(isLast, [&] { emitTail(tile.result, rows, panel); });
    });
  }

  /// The processor does not foresee short pieces of several rows, so the product fetches what comes after it.
  void listFetches(const WindowTile& tile, const Share& rows, Val panel, Val isLast) {
    Val listed = code_.integer(0);
    auto list = [&](Val starts, Val length) {
      const Val lines = divideUnsigned(length + (kLineFloats - 1), kLineFloats);
      code_.loop(lines, [&](Val line) {
        store(fetchEntry(listed + line * tileRows_), advanceFloats(starts, line * kLineFloats));
      });
      listed = listed + lines * tileRows_;
    };
    if (runs_ == 1) {
      const Val next = min(rows.first + rows.count, block_.count - 1);
      list(advanceFloats(tile.image, load(windowOffset(next), Kind::I64, kMostWindowRows)), tile.length);
    }
    if (!flatStore_) return;
    const Val firstFeature = panel * conv_.panelWidth;
    size_t operands = 0;
    auto listRowsOf = [&](int buffer, Dim offset, DType dtype) {
      const std::optional<Linear> along = linearIn(offset, conv_.featurePosition());
      if (!along || along->stride != 1 || !offset.uses(0) || ++operands > kMostFetchedOperands) return;
      const Evaluator::Span pixels = {.position = 0, .extent = conv_.pixels(), .lanes = kMostWindowRows};
      e_.atLanes(pixels, block_.first + rows.first, {}, [&] {
        list(advance(e_.buffer(buffer), (e_(along->base) + firstFeature) * bytesOf(dtype), Kind::I8),
             min(e_(conv_.features) - firstFeature, conv_.panelWidth * bytesOf(dtype) / sizeof(float)));
      });
    };
    code_.when(isLast, [&] {
      forEachNode(flatStore_->value, [&](Expr node) {
        if (node->kind == ExprKind::Load && bitsOf(node->dtype) <= 32 && node->operands.empty()) {
          listRowsOf(node->slot, node->dims[0], node->dtype);
        }
      });
      if (bitsOf(flatStore_->value->dtype) <= 32)
        listRowsOf(flatStore_->buffer, flatStore_->offset, flatStore_->value->dtype);
    });
  }

  void multiply(Factors factors, WindowTile tile, Val firstRun, const Share& rows, Val panel) {
    auto inForm = [&](bool masked) {
      auto ofColumns = [&](int64_t columns) {
        multiplyWindowTile(e_, tile, {conv_.panelWidth, columns, hasSingleElements(conv_), steps_, masked, factors},
                           rows.count, tileRows_);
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
    auto finish = [&](const Store& store, Val row, Val column) {
      const Val sum = advanceFloats(sums, row * conv_.panelWidth + (column - columns.begin));
      e_.withResult(load(sum, conv_.operandType == DType::U8 ? Kind::I32 : Kind::F32, e_.target().lanes),
                    [&] { e_.store(store); });
    };
    if (flatStore_) {
      return e_.forLanes(columns, {}, [&](Val column) {
        e_.hoist(flatStore_->value, indexBit(0));
        code_.loop(rows.count, [&](Val row) {
          e_.at(0, block_.first + rows.first + row, [&] { finish(*flatStore_, row, column); });
        });
      });
    }
    code_.loop(rows.count, [&](Val row) {
      std::vector<Val> at;
      for (int k = 0; k <= conv_.rank(); ++k) at.push_back(load(pixelEntry(k, rows.first + row), Kind::I64));
      e_.at(0, at,
            [&] { e_.forLanes(columns, {conv_.store.value}, [&](Val column) { finish(conv_.store, row, column); }); });
    });
  }

  Evaluator& e_;
  Code& code_;
  const ConvSpec& conv_;
  Dim blocks_;
  ExprPool pool_;
  std::optional<Store> flatStore_;
  ConvScratch scratch_;
  int tileRows_;
  Dim runs_;
  Dim runLength_;
  int steps_;
  std::vector<int> paddedAxes_;
  Share block_;
};

}  // namespace

Stage directStage(const ConvSpec& conv, const StageContext& context) {
  return directStage(conv, blocksOf(conv, MachineSizes(context.scope).threads), context);
}

Stage directStage(const ConvSpec& conv, Dim blocks, const StageContext& context) {
  return {.plan = {.items = conv.groups * blocks * conv.panels(), .scratchBytes = ConvScratch(conv).end},
          .code = CpuCode{[conv, blocks](Evaluator& e) { DirectSchedule(e, conv, blocks).emit(); }},
          .sizes = {blocks, conv.operandType == DType::U8 ? context.scope.machineSize(MachineSize::DotWidth) : 0}};
}

}  // namespace vmx::compiler
