// What the VM itself costs, through the C API, on programs whose kernels do next to nothing.

#include <benchmark/benchmark.h>
#include <fmt/core.h>

#include <array>
#include <atomic>

#include "bindings/c/vmx.hpp"
#include "tests/support/program_builder.h"
#include "tests/support/temporary_folder.h"

namespace vmx::test {
namespace {

using Buffer = Assembler::Buffer;
using Integer = Assembler::Integer;

int32_t doNothing(const int64_t*, int64_t, int64_t, void*, int64_t*) { return 0; }

/// Holds each item until the other has begun, so that the caller cannot steal the worker's.
int32_t meet(const int64_t*, int64_t, int64_t, void*, int64_t*) {
  alignas(128) static std::atomic<int64_t> arrivals = 0;
  const int64_t both = (arrivals++ | 1) + 1;
  while (arrivals.load() < both) __builtin_ia32_pause();
  return 0;
}

int32_t relu(const int64_t* arguments, int64_t begin, int64_t end, void*, int64_t*) {
  for (int64_t i = begin; i < end; ++i)
    bufferAt<float>(arguments, 1)[i] = std::max(bufferAt<float>(arguments, 0)[i], 0.0F);
  return 0;
}

int32_t multiplyAndAdd(const int64_t*, int64_t begin, int64_t end, void*, int64_t*) {
  double value = 1;
  for (int64_t i = begin; i < end; ++i) benchmark::DoNotOptimize(value = value * 0.5 + 1);
  return 0;
}

Program load(ProgramBuilder builder) {
  const TemporaryFolder folder;
  builder.write(folder / "model.vmx");
  return Program(folder / "model.vmx");
}

/// Reports the time of each of the `count` things that one run does.
void measure(benchmark::State& state, Context& context, const std::vector<DLTensor>& inputs, int count) {
  for ([[maybe_unused]] auto _ : state) check(vmx_run(context.get(), inputs.data(), inputs.size()));
  state.counters["each"] = {static_cast<double>(count),
                            benchmark::Counter::kIsIterationInvariantRate | benchmark::Counter::kInvert};
}

/// Launches with four buffers and three integers, as a matrix product with a bias has.
ProgramBuilder launches(int count, KernelFunction kernel, int64_t flops) {
  ProgramBuilder b;
  const Buffer arena = b.arena(b.constant(64));
  const Integer two = b.constant(2);
  for (int i = 0; i < count; ++i) b.launch({kernel, two, {arena, arena, arena, arena}, {two, two, two}, flops, 64});
  return b;
}

void dispatch(benchmark::State& state) {
  Context context(load(launches(1000, doNothing, 0)));
  measure(state, context, {}, 1000);
}
BENCHMARK(dispatch);

void forkAndJoin(benchmark::State& state) {
  Context context(load(launches(1000, meet, 1'000'000)));
  if (context.threads() < 2) return state.SkipWithError("needs two cores");
  context.setThreads(2);
  measure(state, context, {}, 1000);
}
BENCHMARK(forkAndJoin)->UseRealTime();

/// Inputs of rank 4 that agree on every size, as the keys and values of a decoder do.
void shapeMatching(benchmark::State& state) {
  const auto count = static_cast<uint32_t>(state.range(0));
  ProgramBuilder b;
  for (uint32_t i = 0; i < count; ++i) b.addInput(fmt::format("x{}", i), DType::F32, {"a", "b", "c", "d"});
  const uint32_t why = b.addMessage({"the sizes differ"});
  for (uint32_t axis = 0; axis < 4; ++axis) {
    const Integer size = b.size(0, axis);
    for (uint32_t i = 1; i < count; ++i) b.emit(Opcode::Match, {i, axis, size, why});
  }
  Context context(load(std::move(b)));
  const float value = 0;
  const View input(&value, {1, 1, 1, 1});
  measure(state, context, std::vector(count, input.get()), static_cast<int>(count));
}
BENCHMARK(shapeMatching)->Arg(3)->Arg(64);

void oneOperatorCall(benchmark::State& state) {
  ProgramBuilder b;
  const uint32_t x = b.addInput("x", DType::F32, {"n"});
  const Integer n = b.size(x, 0);
  b.launch({relu, n, {b.input(x), b.output(b.addOutput("y", DType::F32, {"n"}), {n})}});
  Context context(load(std::move(b)));
  std::array<float, 4> input = {};
  std::array<float, 4> output = {};
  if (state.range(0) != 0) context.setOutputBuffer(0, output.data(), sizeof output);
  const View view(input.data(), {4});
  measure(state, context, {view.get()}, 1);
}
BENCHMARK(oneOperatorCall)->ArgName("callers_buffer")->Arg(0)->Arg(1);

/// Each thread has a context of one thread on the same program.
void contextsAtOnce(benchmark::State& state) {
  static const Program program = load([] {
    ProgramBuilder b;
    for (int i = 0; i < 20; ++i) b.launch({multiplyAndAdd, b.constant(200)});
    b.output(b.addOutput("y", DType::F32, {"100000"}), {b.constant(100'000)});
    return b;
  }());
  Context context(program);
  context.setThreads(1);
  for ([[maybe_unused]] auto _ : state) check(vmx_run(context.get(), nullptr, 0));
  state.SetItemsProcessed(state.iterations());
}
BENCHMARK(contextsAtOnce)->Threads(1)->Threads(2)->UseRealTime();

/// A file with the weights and launch sites of BERT-base.
void loadAndCreateContext(benchmark::State& state) {
  const TemporaryFolder folder;
  {
    ProgramBuilder b;
    for (int i = 0; i < 150; ++i) {
      b.launch({doNothing, b.constant(1), {b.addWeight(std::vector(733'000, static_cast<float>(i)))}});
      b.executable.sites.back()->nodes.assign(8, "/encoder/layer.11/attention/output/dense/MatMul");
    }
    b.write(folder / "model.vmx");
  }
  for ([[maybe_unused]] auto _ : state) benchmark::DoNotOptimize(Context(Program(folder / "model.vmx")).get());
}
BENCHMARK(loadAndCreateContext)->Unit(benchmark::kMicrosecond)->Iterations(1000);

}  // namespace
}  // namespace vmx::test
