// Winograd's F(2,3) and F(4,3), after Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks" (2016).
//
// The patches of all images are counted through and taken in blocks. A block is transformed once, and then multiplied
// with one panel of weights after another, a depth block of channels at a time.
//
// The weights are those of the direct schedule, and are transformed in the cache as they are needed. Transformed ones
// in the file would be four times as large, and streaming them from memory takes longer than making them.

#include "compiler/cpu/conv/stages.h"
#include "compiler/cpu/conv/winograd_steps.h"
#include "compiler/cpu/tuning.h"

namespace vmx::compiler {
namespace {

using winograd::kChunk;
using winograd::kTaps;

constexpr int64_t kFloatBytes = sizeof(float);
/// Between the matrices of two points, so that they fall into different sets of the caches.
constexpr int64_t kGap = 16;

int64_t channelsInWordOf(const ConvSpec& conv) { return conv.operandType == DType::BF16 ? 2 : 1; }

/// The spec with channels and strides that count elements.
ConvSpec inElements(ConvSpec conv) {
  for (Dim* count : {&conv.channels, &conv.imageOffset}) *count = *count * channelsInWordOf(conv);
  for (Dim& stride : std::span(conv.imageStrides).first(conv.rank() + 1)) stride = stride * channelsInWordOf(conv);
  return conv;
}

struct PatchBlocks {
  Dim points;
  Dim rows;
  Dim columns;
  Dim patches;
  /// Whether all the transformed weights stay in the cache from block to block.
  Dim keepsWeights;
  Dim blockPatches;
};

/// How F(m, 3) fits a convolution into the cache.
struct Blocking : PatchBlocks {
  Blocking(const ConvSpec& conv, const StageContext& machine, int64_t m) {
    points = (m + 2) * (m + 2);
    rows = ceilDiv(conv.outputs[0], m);
    columns = ceilDiv(conv.outputs[1], m);
    patches = conv.batch * rows * columns;
    const Dim allWeights = points * conv.channels * conv.panels() * conv.panelWidth * kFloatBytes;
    keepsWeights = isAtMost(allWeights * 8, machine.cacheBytes() * 5);
    const Dim patchBytes = points * (roundUp(conv.channels, kChunk) + conv.panelWidth) * kFloatBytes;
    const Dim fitting = floorDiv(machine.cacheBytes() * 6, patchBytes * 8);
    blockPatches = select(keepsWeights, tuning::kPatchesInBlock,
                          clamp(fitting, 2 * tuning::kPatchesInBlock, 5 * tuning::kPatchesInBlock));

    // In the time that the multipliers take for a vector, for each channel and vector of features. A matmul of few
    // rows waits for its own sums, and storing a transformed vector takes the longer the more of a cache line it is.
    const Dim transforms = select(keepsWeights, 1, ceilDiv(patches, blockPatches));
    const Dim ofPatches = floorDiv(patches * points * 8, conv.features) + floorDiv(patches * points * 5, conv.channels);
    cost = points * (max(patches, tuning::kFewestPatchesInItem) + transforms * floorDiv(machine.lanes() * 3, 4)) +
           ofPatches;
  }

  Dim cost;
};

struct WinogradPlan : PatchBlocks {
  WinogradPlan(const ConvSpec& conv, const StageContext& machine) {
    const Blocking small(conv, machine, 2);
    const Blocking large(conv, machine, 4);
    const Dim isLarge = isLess(large.cost, small.cost);
    const int64_t directPercent = conv.operandType == DType::BF16 ? tuning::kBrainFloatCostPercent : 100;
    pays = isLess(min(large.cost, small.cost) * 100, conv.pixels() * (kTaps * directPercent));
    m = select(isLarge, 4, 2);
    for (Dim PatchBlocks::* size : {&PatchBlocks::points, &PatchBlocks::rows, &PatchBlocks::columns,
                                    &PatchBlocks::patches, &PatchBlocks::keepsWeights, &PatchBlocks::blockPatches}) {
      this->*size = select(isLarge, large.*size, small.*size);
    }
    blockPatches = min(blockPatches, max(patches, 1));

    // Each item transforms patches and weights anew, so there are few. Blocks are shared out first, then panels, and
    // only then are the blocks made smaller.
    patchShares = longItemsFor(ceilDiv(patches, blockPatches), machine.threads());
    panelShares = clamp(floorDiv(machine.threads(), max(patchShares, 1)), 1, conv.panels());
    const Dim finest = floorDiv(patches, tuning::kFewestPatchesInItem);
    patchShares = max(patchShares, min(floorDiv(machine.threads(), panelShares), finest));

    depthBlocks = ceilDiv(conv.channels, 4 * kChunk);
    blockChannels = roundUp(ceilDiv(conv.channels, depthBlocks), kChunk);
    depthBlocks = ceilDiv(conv.channels, blockChannels);
    patchStride = blockPatches * roundUp(conv.channels, kChunk) + kGap;
    sumStride = blockPatches * conv.panelWidth + kGap;
    weightStride = blockChannels * conv.panelWidth + kGap;
  }

  Dim pays;
  Dim m;
  Dim patchShares;
  Dim panelShares;
  Dim depthBlocks;
  Dim blockChannels;
  // From point to point in the scratch memory, which holds zeros, patches, sums and weights.
  Dim patchStride;
  Dim sumStride;
  Dim weightStride;
};

class WinogradSchedule {
 public:
  WinogradSchedule(Evaluator& e, const ConvSpec& conv, const WinogradPlan& plan)
      : e_(e), code_(e.code()), conv_(conv), plan_(plan) {
    patches_ = {advanceFloats(e.scratch(), e(roundUp(conv.channels, kChunk))), e(plan.patchStride)};
    sums_ = {advanceFloats(patches_.first, patches_.stride * e(plan.points)), e(plan.sumStride)};
    weights_ = {advanceFloats(sums_.first, sums_.stride * e(plan.points)), e(plan.weightStride)};
  }

  void emit() {
    const int lanes = e_.processor().lanes;
    code_.loop(0, e_(conv_.channels), lanes,
               [&](Val at) { store(advanceFloats(e_.scratch(), at), splat(code_.real(0), lanes)); });
    const EvenShares patchShares(e_(plan_.patches), e_(plan_.patchShares));
    const EvenShares panelShares(e_(conv_.panels()), e_(plan_.panelShares));
    e_.forItems({conv_.groups, plan_.patchShares, plan_.panelShares}, [&](std::span<const Val> item) {
      group_ = item[0];
      e_.at(conv_.groupPosition(), group_, [&] { emitItem(patchShares[item[1]], panelShares[item[2]]); });
    });
  }

 private:
  void withM(const std::function<void(int)>& body) {
    if (plan_.m.isConstant()) return body(static_cast<int>(plan_.m.constant()));
    code_.when(equal(e_(plan_.m), 4), [&] { body(4); }, [&] { body(2); });
  }

  void emitItem(const Share& patches, const Share& panels) {
    const Val count = divideUnsigned(patches.count + e_(plan_.blockPatches) - 1, e_(plan_.blockPatches));
    const EvenShares blocks(patches.count, count);
    code_.loop(count, [&](Val number) {
      const Share block = blocks[number];
      const std::vector<Val> start =
          digitsOf(e_, patches.first + block.first, {conv_.batch, plan_.rows, plan_.columns});
      forPatches(start, block.count, [&](Val patch, const std::vector<Val>& at) { transformPatch(patch, at, block); });
      code_.loop(panels.first, panels.first + panels.count, 1, [&](Val panel) {
        multiplyPanel(panel, panels, block.count, equal(number, 0) | ~e_.condition(plan_.keepsWeights));
        forPatches(start, block.count, [&](Val patch, const std::vector<Val>& at) { finishPatch(patch, at, panel); });
      });
    });
  }

  /// `body` gets a patch's number in the block, and the batch, row and column of its first output.
  void forPatches(const std::vector<Val>& start, Val count,
                  const std::function<void(Val, const std::vector<Val>&)>& body) {
    const Val m = e_(plan_.m);
    const Variable image(start[0]);
    const Variable row(start[1] * m);
    const Variable column(start[2] * m);
    code_.loop(count, [&](Val patch) {
      body(patch, {image.get(), row.get(), column.get()});
      const Val endsRow = column.get() + m >= e_(conv_.outputs[1]);
      const Val endsImage = endsRow & (row.get() + m >= e_(conv_.outputs[0]));
      column.set(select(endsRow, 0, column.get() + m));
      row.set(select(endsImage, 0, select(endsRow, row.get() + m, row.get())));
      image.set(image.get() + convert(endsImage, Kind::I64));
    });
  }

  void transformPatch(Val patch, const std::vector<Val>& at, const Share& block) {
    Val offset = e_(conv_.imageOffset) + group_ * e_(conv_.channels) + at[0] * e_(conv_.imageStrides[0]);
    std::vector<Val> inside;
    for (int axis = 0; axis < 2; ++axis) {
      const Val corner = at[axis + 1] - e_(conv_.before[axis]);
      offset = offset + corner * e_(conv_.imageStrides[axis + 1]);
      // Pixels that only outputs past the end would use stay out, since they would add to the others' rounding.
      const Dim used = clamp(conv_.outputs[axis] + 2 - conv_.before[axis], 0, conv_.sizes[axis]);
      auto bitsBelow = [&](Val end) { return (code_.integer(1) << min(max(end - corner, 0), 6)) - 1; };
      inside.push_back(bitsBelow(e_(used)) & ~bitsBelow(code_.integer(0)));
    }
    const winograd::Patch pixels = {
        .corner = advance(e_.buffer(conv_.imageBuffer), offset, memoryKindOf(conv_.operandType)),
        .rowStride = e_(conv_.imageStrides[1]),
        .columnStride = e_(conv_.imageStrides[2]),
        .rowsInside = inside[0],
        .columnsInside = inside[1],
        .zeros = e_.scratch()};
    const winograd::Points to = {advanceFloats(patches_.first, patch * kChunk), patches_.stride};
    withM([&](int m) {
      winograd::transformPatch(e_, m, conv_.operandType, pixels, conv_.channels.constant(), to, block.count * kChunk);
    });
  }

  winograd::Weights weightsOf(Val panel, Val depthBlock) {
    const Val channel = depthBlock * e_(plan_.blockChannels);
    const Val row = (group_ * e_(conv_.panels()) + panel) * e_(conv_.depth()) + channel;
    auto inWords = [&](Val count) { return divideUnsigned(count, channelsInWordOf(conv_)); };
    return {.first = advanceFloats(e_.buffer(conv_.weightsBuffer), inWords(row) * conv_.panelWidth),
            .tapStride = inWords(e_(conv_.channels * conv_.panelWidth)),
            .channels = inWords(min(e_(conv_.channels) - channel, e_(plan_.blockChannels))),
            .width = conv_.panelWidth};
  }

  Val columnsOf(Val panel) { return min(e_(conv_.features) - panel * conv_.panelWidth, conv_.panelWidth); }

  void multiplyPanel(Val panel, const Share& panels, Val patches, Val transforms) {
    code_.loop(e_(plan_.depthBlocks), [&](Val depthBlock) {
      const winograd::Weights source = weightsOf(panel, depthBlock);
      const Val slot = ((panel - panels.first) * e_(plan_.depthBlocks) + depthBlock) * e_(plan_.keepsWeights);
      const winograd::Points weights = {advanceFloats(weights_.first, slot * e_(plan_.points) * weights_.stride),
                                        weights_.stride};
      code_.when(transforms,
                 [&] { withM([&](int m) { winograd::transformWeights(e_, m, conv_.operandType, source, weights); }); });

      const Val isLast = equal(depthBlock + 1, e_(plan_.depthBlocks));
      const Val nextPanel = select(equal(panel + 1, panels.first + panels.count), panels.first, panel + 1);
      winograd::Weights next = weightsOf(select(isLast, nextPanel, panel), select(isLast, 0, depthBlock + 1));
      next.channels = select(transforms, next.channels, 0);
      const Val firstChunk = advanceFloats(patches_.first, depthBlock * e_(plan_.blockChannels) * patches);
      winograd::multiply(e_, {.points = e_(plan_.points),
                              .patches = {firstChunk, patches_.stride},
                              .chunkStride = patches * kChunk,
                              .weights = weights,
                              .sums = sums_,
                              .patchCount = patches,
                              .depth = source.channels * channelsInWordOf(conv_),
                              .columns = columnsOf(panel),
                              .accumulates = depthBlock,
                              .next = next});
    });
  }

  void finishPatch(Val patch, const std::vector<Val>& at, Val panel) {
    const int64_t width = conv_.panelWidth;
    const Val outputs = code_.stack(16 * width * kFloatBytes);
    const winograd::Points sums = {advanceFloats(sums_.first, patch * width), sums_.stride};
    withM([&](int m) { winograd::transformSums(e_, m, sums, columnsOf(panel), width, outputs); });

    const Val m = e_(plan_.m);
    const Evaluator::Span features = {conv_.featurePosition(), conv_.features, panel * width,
                                      panel * width + columnsOf(panel)};
    auto along = [&](int axis, const std::function<void(Val)>& body) {
      e_.hoist(conv_.store.value, indexBit(3) - indexBit(axis));
      code_.loop(min(e_(conv_.outputs[axis - 1]) - at[axis], m),
                 [&](Val step) { e_.at(axis, at[axis] + step, [&] { body(step); }); });
    };
    e_.at(0, at[0], [&] {
      e_.forLanes(features, {}, [&](Val feature) {
        along(1, [&](Val row) {
          along(2, [&](Val column) {
            const Val output = advanceFloats(outputs, (row * m + column) * width + (feature - features.begin));
            e_.withResult(load(output, Kind::F32, e_.processor().lanes), [&] { e_.store(conv_.store); });
          });
        });
      });
    });
  }

  Evaluator& e_;
  Code& code_;
  const ConvSpec& conv_;
  const WinogradPlan& plan_;
  Val group_;
  winograd::Points patches_;
  winograd::Points sums_;
  winograd::Points weights_;
};

}  // namespace

bool suitsWinograd(const op::Window& window) {
  return window.taps == Shape{3, 3} && window.strides == Shape{1, 1} && window.dilations == Shape{1, 1};
}

std::string obstacleToWinograd(const ConvSpec& conv, const StageContext& context) {
  if (!suitsWinograd({conv.taps, conv.strides, conv.dilations})) return "a 3x3 window with stride and dilation 1";
  if (operandTypesFor(conv.operandType).sum != DType::F32) return "float32 or bfloat16";
  if (!context.winograd) return "the option that allows it";
  if (!conv.features.isConstant() || conv.features == 0 || !conv.channels.isConstant()) return "fixed channel counts";
  const int64_t channels = inElements(conv).channels.constant();
  if (channels < tuning::kFewestWinogradChannels || channels % winograd::kChannelStep != 0) {
    return fmt::format("input channels that are a multiple of {}, from {} on", winograd::kChannelStep,
                       tuning::kFewestWinogradChannels);
  }
  return conv.imageStrides.back() == 1 ? "" : "an image whose channels lie side by side";
}

WinogradStage winogradStage(const ConvSpec& spec, const StageContext& context) {
  const ConvSpec conv = inElements(spec);
  const WinogradPlan plan(conv, context);
  const Dim keptBlocks = select(plan.keepsWeights, plan.depthBlocks * conv.panels(), 1);
  const Dim floats = roundUp(conv.channels, kChunk) +
                     plan.points * (plan.patchStride + plan.sumStride + keptBlocks * plan.weightStride);
  return WinogradStage{
      {.name = "winograd",
       .plan = {.items = conv.groups * plan.patchShares * plan.panelShares, .scratchBytes = floats * kFloatBytes},
       .code = CpuCode{[conv, plan](Evaluator& e) { WinogradSchedule(e, conv, plan).emit(); }},
       .sizes = {plan.m, plan.points, plan.rows, plan.columns, plan.patches, plan.keepsWeights, plan.blockPatches,
                 plan.patchShares, plan.panelShares, plan.patchStride, plan.sumStride}},
      plan.pays};
}

}  // namespace vmx::compiler
