// Each part is a kernel of its own, which is called for one unit of its result at a time: a row, or a block of pixels.
// A part believes that it writes or reads a whole image. Its pointer is shifted, so that the stretch in use falls into
// a line buffer in the scratch. The last part pulls what it needs through those before it, and nothing is computed
// twice but at the start of a call.

#include <deque>

#include "compiler/cpu/conv/stages.h"
#include "compiler/cpu/loops/nest_forms.h"
#include "compiler/cpu/prefetch.h"
#include "compiler/cpu/schedules.h"
#include "compiler/cpu/tuning.h"

namespace vmx::compiler {
namespace {

/// Sizes count words of 32 bits.
struct PartPlan {
  KernelSpec spec;
  std::vector<int> buffers;
  Stage stage;
  Dim units;
  Dim itemsOfUnit;
  /// The units share out `things` evenly, each of which is that much of the result.
  Dim things;
  Dim thingSize;
  /// The most that one unit reads of the part before it.
  Dim reach;
  /// Of its line buffer.
  Dim lineStart;
  Dim lineSize;
};

PartPlan planPart(const ConvSpec& conv, const StageContext& context) {
  const Dim pixels = conv.pixels();
  const Dim enough =
      min(context.threads() * tuning::kMostLongItemsPerThread, ceilDiv(pixels, tuning::kFewestPixelsInPipelineUnit));
  const Dim blocks = max(ceilDiv(pixels, tuning::kPixelsInPipelineUnit), enough);
  PartPlan plan = {conv,
                   {},
                   directStage(conv, blocks, context),
                   blocks,
                   conv.panels(),
                   pixels,
                   conv.features,
                   tuning::kPixelsInPipelineUnit * conv.channels};
  addCostOf(conv, plan.stage.plan);
  return plan;
}

PartPlan planPart(const NestSpec& nest, const StageContext& context) {
  const WindowNest window = asWindowNest(nest).value();
  const Dim rows = elementCount(slice(nest.loops, 0, -2));
  return {nest,
          {},
          cpuStagesOf(nest, context)[0],
          rows,
          itemsOf(nest, window).back(),
          rows,
          floorDiv(elementCount(slice(nest.loops, -2)) * bytesOf(nest.store.value->dtype), sizeof(float)),
          reachOf(nest, window).value_or(0)};
}

class PipelineSchedule {
 public:
  PipelineSchedule(Evaluator& e, const std::vector<PartPlan>& plans) : e_(e), code_(e.code()) {
    for (const PartPlan& plan : plans) {
      const Kernel kernel = {fmt::format("{}_part{}", e.kernelName(), parts_.size()),
                             plan.spec,
                             plan.stage,
                             &e.scope(),
                             plan.buffers.size(),
                             integersOf(plan.spec, plan.stage)};
      const auto count = static_cast<int64_t>(kernel.bufferCount + kernel.integers.size());
      const Part& part =
          parts_.emplace_back(Part{plan, emitKernel(code_, e.processor(), kernel), code_.stack(count * sizeof(int64_t)),
                                   EvenShares(e(plan.things), e(plan.units)), Variable(code_.integer(0)),
                                   Variable(code_.integer(0)), Variable(code_.integer(0))});
      for (size_t k = 0; k < plan.buffers.size(); ++k) {
        if (plan.buffers[k] != PipelineSpec::kLine) store(part.argument(k), e.buffer(plan.buffers[k]));
      }
      for (size_t k = 0; k < kernel.integers.size(); ++k)
        store(part.argument(kernel.bufferCount + k), e(kernel.integers[k]));
    }
  }

  void emit(Dim items) {
    const EvenShares shares(e_(parts_.back().plan.units), e_(items));
    code_.loop(shares[e_.firstItem()].first, shares[e_.endOfItems()].first, 1,
               [&](Val unit) { run(parts_.size() - 1, unit); });
  }

 private:
  struct Part {
    const PartPlan& plan;
    llvm::Function* function;
    Val arguments;
    EvenShares units;
    /// The line buffer holds the result from `first` to `end`, where the unit `next` starts.
    Variable first;
    Variable end;
    Variable next;

    Val argument(size_t number) const { return advance(arguments, number, Kind::I64); }
  };

  Val startOf(const Part& part, Val unit) { return part.units[unit].first * e_(part.plan.thingSize); }
  Val lineOf(const Part& part) { return advanceFloats(e_.scratch(), e_(part.plan.lineStart)); }
  Val wholeOf(const Part& part) { return advanceFloats(lineOf(part), -part.first.get()); }

  /// The stretch that a unit reads of the part before it. It may reach beyond that one's result.
  std::pair<Val, Val> stretchOf(const Part& part, Val unit) {
    if (const auto* conv = std::get_if<ConvSpec>(&part.plan.spec)) {
      return {part.units[unit].first * e_(conv->channels), part.units[unit + 1].first * e_(conv->channels)};
    }
    const auto& nest = std::get<NestSpec>(part.plan.spec);
    const Shape rows = slice(nest.loops, 0, -2);
    Val first;
    e_.at(0, rows.empty() ? std::vector<Val>() : digitsOf(e_, unit, rows),
          [&] { first = e_(firstSampleOf(nest, asWindowNest(nest).value())); });
    return {first, first + e_(part.plan.reach)};
  }

  void run(size_t number, Val unit) {
    const Part& part = parts_[number];
    if (number > 0) {
      const auto [low, high] = stretchOf(part, unit);
      provide(number - 1, low, high);
    }
    for (size_t k = 0; k < part.plan.buffers.size(); ++k) {
      if (part.plan.buffers[k] == PipelineSpec::kLine)
        store(part.argument(k), wholeOf(k == 0 ? part : parts_[number - 1]));
    }
    const Val items = e_(part.plan.itemsOfUnit);
    code_.when(items > 0, [&] {
      code_.call(part.function,
                 std::array{part.arguments, unit * items, (unit + 1) * items, e_.scratch(), e_.scratch()});
    });
  }

  void provide(size_t number, Val low, Val high) {
    const Part& part = parts_[number];
    low = max(low, 0);
    high = min(high, e_(part.plan.things * part.plan.thingSize));
    code_.when(low < high, [&] {
      code_.when((low < part.first.get()) | (low > part.end.get()), [&] {
        part.next.set(part.units.holding(divideUnsigned(low, e_(part.plan.thingSize))));
        part.first.set(startOf(part, part.next.get()));
        part.end.set(part.first.get());
      });
      code_.loopWhile([&] { return part.end.get() < high; },
                      [&] {
                        const Val unit = part.next.get();
                        const Val end = startOf(part, unit + 1);
                        code_.when(end - part.first.get() > e_(part.plan.lineSize), [&] { keepFrom(part, low); });
                        run(number, unit);
                        part.end.set(end);
                        part.next.set(unit + 1);
                      });
    });
  }

  /// Moves what is still needed to the start of the line buffer.
  void keepFrom(const Part& part, Val low) {
    const int lanes = e_.processor().lanes;
    const Val kept = advanceFloats(wholeOf(part), low);
    code_.loop(0, part.end.get() - low, lanes, [&](Val at) {
      store(advanceFloats(lineOf(part), at), load(advanceFloats(kept, at), Kind::F32, lanes));
    });
    part.first.set(low);
  }

  Evaluator& e_;
  Code& code_;
  std::deque<Part> parts_;
};

}  // namespace

std::vector<Stage> planCpuStages(const PipelineSpec& pipeline, const StageContext& context) {
  std::vector<PartPlan> plans;
  Stage stage;
  for (const PipelineSpec::Part& part : pipeline.parts) {
    PartPlan& plan =
        plans.emplace_back(std::visit([&](const auto& spec) { return planPart(spec, context); }, part.spec));
    plan.buffers = part.buffers;
    stage.plan.scratchBytes = max(stage.plan.scratchBytes, plan.stage.plan.scratchBytes);
    stage.plan.flops = stage.plan.flops + plan.stage.plan.flops;
    stage.plan.bytes = stage.plan.bytes + plan.stage.plan.bytes;
    stage.sizes = join(stage.sizes, plan.stage.sizes);
  }
  Dim floats = ceilDiv(stage.plan.scratchBytes, kLineFloats * sizeof(float)) * kLineFloats;
  for (size_t k = 0; k + 1 < plans.size(); ++k) {
    const Dim unit =
        plans[k].thingSize * (std::holds_alternative<ConvSpec>(plans[k].spec) ? tuning::kPixelsInPipelineUnit : 1);
    plans[k].lineStart = floats;
    plans[k].lineSize = 2 * (plans[k + 1].reach + unit);
    floats = floats + roundUp(plans[k].lineSize, kLineFloats) + kLineFloats;
  }
  stage.plan.scratchBytes = floats * sizeof(float);
  // Each call starts with empty lines, so items are few.
  const Dim items = stage.plan.items = longItemsFor(plans.back().units, context.threads());
  stage.sizes.push_back(items);
  stage.code = CpuCode{[plans, items](Evaluator& e) { PipelineSchedule(e, plans).emit(items); }};
  return {stage};
}

}  // namespace vmx::compiler
