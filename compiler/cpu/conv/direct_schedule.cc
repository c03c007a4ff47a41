// A direct convolution is a matmul whose rows are the windows of neighbouring output pixels, read where they lie
// through tables of offsets, as in Dukhan, "The Indirect Convolution Algorithm" (2019). The pixels of all images are
// counted through, so a tile may span rows and images, and a tap that falls outside the image reads zeros: borders run
// at full speed.
//
// A work item is a block of pixels times one panel of features.

#include "compiler/cpu/conv/stages.h"
#include "compiler/cpu/conv/window_tables.h"
#include "compiler/cpu/conv/window_tile.h"
#include "compiler/cpu/matmul/blocked_driver.h"
#include "compiler/cpu/matmul/depth_blocks.h"
#include "compiler/cpu/matmul/register_block.h"
#include "compiler/cpu/prefetch.h"
#include "compiler/cpu/tuning.h"
#include "compiler/shape/proof.h"

namespace vmx::compiler {
namespace {

constexpr int64_t kTableLength = tuning::kPixelsInItem + kMostWindowRows;
/// Room for the lines of a tile's next windows, of its results, and of what its epilogue reads.
constexpr int64_t kFetchListLength = tuning::kDepthBlock + kMostWindowRows;
constexpr size_t kMostFetchedOperands = 4;
constexpr int64_t kConvHalvesBytes = kMostWindowRows * (sizeof(int64_t) + 2 * tuning::kDepthBlock * sizeof(int32_t));

/// Whether each element of a window is a run of its own. Otherwise a run is the channels of one tap.
bool hasSingleElements(const ConvSpec& conv) {
  return conv.imageStrides.back() != 1 || provablyLess(conv.channels, tuning::kFewestChannelsForRuns);
}

Shape runsOf(const ConvSpec& conv) { return join(conv.taps, Shape{hasSingleElements(conv) ? conv.channels : 1}); }

/// A depth block is several whole runs, or a part of one. So is a chain of additions within it.
struct ConvDepth {
  explicit ConvDepth(const ConvSpec& conv)
      : runs(elementCount(runsOf(conv))),
        runLength(hasSingleElements(conv) ? 1 : conv.channels),
        parts(max(ceilDiv(runLength, tuning::kDepthBlock), 1)),
        partLength(parts == 1 ? runLength : roundUp(ceilDiv(runLength, parts), tuning::kStepsPerFetch)),
        bundles(max(ceilDiv(runs, floorDiv(tuning::kDepthBlock, max(partLength, 1))), 1)),
        bundleRuns(ceilDiv(runs, bundles)),
        chainRuns(max(floorDiv(tuning::kChainLength, max(partLength, 1)), 1)) {
    const Dim chains = max(ceilDiv(partLength, tuning::kChainLength), 1);
    chainLength = roundUp(max(ceilDiv(partLength, chains), 1), tuning::kStepsPerFetch);
  }

  Dim blocks() const { return bundles * parts; }

  Dim runs;
  Dim runLength;
  Dim parts;  // of a run
  Dim partLength;
  Dim bundles;  // of runs
  Dim bundleRuns;
  Dim chainRuns;
  Dim chainLength;
};

int64_t elementBytesOf(const ConvSpec& conv) { return bytesOf(operandTypesFor(conv.operandType).sum); }

/// The store with one loop variable, at position 0, for all the pixels, if that needs no division.
std::optional<Store> flatStoreOf(const ConvSpec& conv, ShapeScope& scope, ExprPool& pool) {
  const Index at = unflatten(scope.index(0, conv.pixels()), join(Shape{conv.batch}, conv.outputs));
  bool divides = false;
  auto flat = [&](Dim dim) {
    dim = substituteIndices(dim, at);
    divides = divides || !divisionsOf(dim, indexBit(0)).empty();
    return dim;
  };
  const Store store = {conv.store.buffer, flat(conv.store.offset), pool.mapDims(conv.store.value, flat)};
  return divides ? std::nullopt : std::optional(store);
}

bool mayZip(const ConvSpec& conv, const Isa& isa) {
  return matrixMicrokernelOf(isa, operandTypesFor(conv.operandType)) != nullptr && !hasSingleElements(conv) &&
         floorMod(conv.channels, 2) == 0;
}

/// Where the parts of the scratch memory start, in bytes.
struct ConvScratch {
  ConvScratch(const ConvSpec& conv, const Isa& isa)
      : totals(tuning::kPixelsInItem * conv.panelWidth * elementBytesOf(conv)),
        zipped(totals + totals * DepthBlocks::needTotals(ConvDepth(conv).blocks())),
        zeros(zipped + (mayZip(conv, isa) ? tuning::kDepthBlock * conv.panelWidth * elementBytesOf(conv) : 0)),
        fetchList(zeros + tuning::kDepthBlock * elementBytesOf(conv)),
        halves(fetchList + kFetchListLength * sizeof(int64_t)),
        pixels(halves + (conv.operandType == DType::U8 ? kConvHalvesBytes : 0)),
        runs(pixels + (conv.rank() + 2) * kTableLength * sizeof(int64_t)),
        end(runs + (conv.rank() + 3) * elementCount(runsOf(conv)) * sizeof(int64_t)) {}

  Dim totals;  // the sums come before them
  Dim zipped;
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
        scratch_(conv, *e.processor().isa),
        microkernel_(e.processor().isa->baselineFor(operandTypesFor(conv.operandType))),
        kind_(microkernel_.sumKind()),
        tileRows_(tileRowsOf(microkernel_, e.processor(), conv.panelWidth)),
        depth_(conv) {
    for (int axis = 0; axis < conv.rank(); ++axis) {
      const Dim reach = (conv.outputs[axis] - 1) * conv.strides[axis] + spanOf(axis) - conv.before[axis];
      if (conv.before[axis] != 0 || !provablyAtMost(reach, conv.sizes[axis])) paddedAxes_.push_back(axis);
    }
  }

  void emit() {
    prepareScratch();
    const Variable tabulated(code_.integer(-1));
    const EvenShares blocks(e_(conv_.pixels()), e_(blocks_));
    // The groups of a pixel share its cache lines and pages, so they take turns on a block of pixels.
    e_.forItems({blocks_, conv_.groups, conv_.panels()}, [&](std::span<const Val> item) {
      block_ = blocks[item[0]];
      code_.when(~equal(tabulated.get(), item[0]), [&] { e_.inBlock([&] { tabulatePixels(); }); });
      tabulated.set(item[0]);
      e_.at(conv_.groupPosition(), item[1], [&] { emitItem(item[1], item[2]); });
    });
  }

 private:
  Dim spanOf(int axis) const { return (conv_.taps[axis] - 1) * conv_.dilations[axis] + 1; }
  Val scratchAt(Dim bytes) { return advance(e_.scratch(), e_(bytes), Kind::I8); }

  // See window_tables.h. A further table of the runs has the mask of the rows that have the run.
  Tables pixelTables() { return {scratchAt(scratch_.pixels), code_.integer(kTableLength)}; }
  Tables runTables() { return {scratchAt(scratch_.runs), e_(depth_.runs)}; }
  Val pixelEntry(int table, Val pixel) { return pixelTables().entry(table, pixel); }
  Val runEntry(int table, Val run) { return runTables().entry(table, run); }
  Val fetchEntry(Val number) { return advance(scratchAt(scratch_.fetchList), number, Kind::Pointer); }
  Val windowOffset(Val pixel) { return pixelEntry(conv_.rank() + 1, pixel); }
  Val runOffset(Val run) { return runEntry(conv_.rank(), run); }
  Val fullMask(Val run) { return runEntry(conv_.rank() + 1, run); }
  Val borderMask(Val run) { return runEntry(conv_.rank() + 2, run); }

  void prepareScratch() {
    fillRunTables(e_, conv_, runsOf(conv_), runTables());
    code_.loop(0, e_(min(conv_.depth(), tuning::kDepthBlock)), kMostWindowRows,
               [&](Val at) { store(fetchEntry(at), splat(e_.scratch(), kMostWindowRows)); });
    if (paddedAxes_.empty()) return;
    const int lanes = e_.processor().lanes;
    code_.loop(0, e_(min(depth_.runLength, tuning::kDepthBlock)), lanes, [&](Val at) {
      store(advance(scratchAt(scratch_.zeros), at, kind_), splat(code_.integer(0, kind_), lanes));
    });
  }

  Val cornerOf(int axis, Val output) { return output * e_(conv_.strides[axis]) - e_(conv_.before[axis]); }

  void tabulatePixels() {
    const Index at = unflatten(e_.scope().index(0, conv_.pixels()), join(Shape{conv_.batch}, conv_.outputs));
    Dim offset = at[0] * conv_.imageStrides[0];
    for (int axis = 0; axis < conv_.rank(); ++axis) {
      offset = offset + at[axis + 1] * conv_.strides[axis] * conv_.imageStrides[axis + 1];
    }
    const std::optional<Linear> even = flatStore_ && paddedAxes_.empty() ? linearIn(offset, 0) : std::nullopt;
    if (even) return fillEvenOffsets(e_, even->stride, block_, windowOffset(0));
    fillPixelTables(e_, conv_, block_, pixelTables());
  }

  void emitItem(Val group, Val panel) {
    const Val weights = advance(e_.buffer(conv_.weightsBuffer),
                                (group * e_(conv_.panels()) + panel) * e_(conv_.depth() * conv_.panelWidth), kind_);
    const Val image = advance(e_.buffer(conv_.imageBuffer),
                              e_(conv_.imageOffset) + group * e_(conv_.channels * conv_.imageStrides.back()), kind_);
    const int64_t rowBytes = conv_.panelWidth * bytesOf(kind_);
    Val firstRun;
    Val zips;
    WindowTile tile;
    auto startBlock = [&](Val block, Val tiles) {
      const std::vector<Val> at = digitsOf(e_, block, {depth_.bundles, depth_.parts});
      const Val element = at[1] * e_(depth_.partLength);
      firstRun = at[0] * e_(depth_.bundleRuns);
      tile = {.image = advance(image, element, kind_),
              .runOffsets = runOffset(firstRun),
              .zeros = scratchAt(scratch_.zeros),
              .runs = min(e_(depth_.runs) - firstRun, e_(depth_.bundleRuns)),
              .length = min(e_(depth_.runLength) - element, e_(depth_.partLength)),
              .weights = advance(weights, (firstRun * e_(depth_.runLength) + element) * conv_.panelWidth, kind_),
              .chainRuns = e_(depth_.chainRuns),
              .chainLength = e_(depth_.chainLength),
              .fetchStep = ceilDiv(code_.integer(rowBytes), tiles),
              .fetchList = fetchEntry(0),
              .halves = conv_.operandType == DType::U8 ? scratchAt(scratch_.halves) : Val()};
      if (!mayZip(conv_, *e_.processor().isa)) return;
      zips = paysToZip(e_, microkernel_.types, tiles);
      code_.when(
          zips, [&] { zipPanel(tile.weights, scratchAt(scratch_.zipped), tile.runs * tile.length, conv_.panelWidth); });
    };
    auto multiplyStep = [&](const TileStep& step) {
      tile.rowOffsets = windowOffset(step.rows.first);
      tile.sums = step.sums;
      tile.accumulates = step.accumulates;
      tile.fetch = advance(tile.weights, tile.runs * tile.length * (step.number * tile.fetchStep + rowBytes), Kind::I8);
      // The list has no room for the lines of wider elements.
      if (bytesOf(kind_) == sizeof(float)) listFetches(tile, step.rows, panel, step.isLastBlock);
      multiply(tile, firstRun, step.rows, panel, zips);
    };
    emitBlocked(e_, {.sumKind = kind_,
                     .tileRows = tileRows_,
                     .rows = block_.count,
                     .blocks = e_(depth_.blocks()),
                     .mostBlocks = depth_.blocks(),
                     .sums = e_.scratch(),
                     .sumStride = conv_.panelWidth,
                     .totalsOffset = tuning::kPixelsInItem * conv_.panelWidth,
                     .startBlock = startBlock,
                     .multiply = multiplyStep,
                     .epilogue = [&](const TileStep& step) { emitEpilogue(step.sums, step.rows, panel); }});
  }

  /// The processor does not foresee short stretches of several rows, so the microkernel fetches what comes after it.
  void listFetches(const WindowTile& tile, const Share& rows, Val panel, Val isLast) {
    Val listed = code_.integer(0);
    auto list = [&](Val starts, Val length) {
      const Val lines = ceilDiv(length, kLineFloats);
      code_.loop(lines, [&](Val line) {
        store(fetchEntry(listed + line * tileRows_), advanceFloats(starts, line * kLineFloats));
      });
      listed = listed + lines * tileRows_;
    };
    if (depth_.runs == 1) {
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

  /// `zips` may be absent.
  void multiply(WindowTile tile, Val firstRun, const Share& rows, Val panel, Val zips) {
    auto inForm = [&](bool masked) {
      auto ofColumns = [&](int64_t columns) {
        const WindowTileForm form = {
            .types = microkernel_.types,
            .rows = tileRows_,
            .width = conv_.panelWidth,
            .columns = columns,
            .singleElements = hasSingleElements(conv_),
            .steps = stepsOf(microkernel_, e_.processor(), depth_.runLength),
            .isOneRun = depth_.runs == 1,
            .isOneChain = !microkernel_.needsChains() || provablyAtMost(conv_.depth(), tuning::kChainLength),
            .masked = masked};
        auto inPlace = [&] { multiplyWindowTile(e_, tile, form, rows.count); };
        auto zipped = [&] {
          WindowTile copy = tile;
          copy.weights = scratchAt(scratch_.zipped);
          WindowTileForm paired = form;
          paired.isZipped = true;
          multiplyWindowTile(e_, copy, paired, rows.count);
        };
        zips.exists() ? code_.when(zips, zipped, inPlace) : inPlace();
      };
      const Dim rest = conv_.features - (conv_.panels() - 1) * conv_.panelWidth;
      if (!rest.isConstant() || rest == conv_.panelWidth) return ofColumns(conv_.panelWidth);
      if (conv_.panels() == 1) return ofColumns(rest.constant());
      code_.when(
          panel + 1 < e_(conv_.panels()), [&] { ofColumns(conv_.panelWidth); }, [&] { ofColumns(rest.constant()); });
    };
    tile.runMasks = fullMask(firstRun);
    // Long runs hide the cost of the masks, so one function serves all of them.
    if (paddedAxes_.empty()) return inForm(!hasSingleElements(conv_) && depth_.runs != 1);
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

  void emitEpilogue(Val sums, const Share& rows, Val panel) {
    Evaluator::Span columns = {
        .position = conv_.featurePosition(), .extent = conv_.features, .begin = panel * conv_.panelWidth};
    columns.end = min(columns.begin + conv_.panelWidth, e_(conv_.features));
    auto finish = [&](const Store& store, Val row, Val column) {
      const Val sum = advance(sums, row * conv_.panelWidth + (column - columns.begin), kind_);
      e_.withResult(load(sum, kind_, e_.processor().lanes), [&] { e_.store(store); });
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
  const Microkernel& microkernel_;
  Kind kind_;  // of the sums, and as wide as an element of the image or the weights
  int tileRows_;
  ConvDepth depth_;
  std::vector<int> paddedAxes_;
  Share block_;
};

}  // namespace

Stage directStage(const ConvSpec& conv, const StageContext& context) {
  const CuttableAxis pixels = {.fewestBlocks = ceilDiv(conv.pixels(), tuning::kPixelsInItem),
                               .mostBlocks = ceilDiv(conv.pixels(), kMostWindowRows),
                               .itemsInBlock = conv.groups * conv.panels()};
  return directStage(conv, blocksFor(pixels, context.threads()), context);
}

Stage directStage(const ConvSpec& conv, Dim blocks, const StageContext& context) {
  return {.name = context.nameFor(operandTypesFor(conv.operandType)),
          .plan = {.items = conv.groups * blocks * conv.panels(), .scratchBytes = ConvScratch(conv, context.isa).end},
          .code = CpuCode{[conv, blocks](Evaluator& e) { DirectSchedule(e, conv, blocks).emit(); }},
          .sizes = {blocks, context.sizeForMicrokernel(operandTypesFor(conv.operandType))}};
}

}  // namespace vmx::compiler
