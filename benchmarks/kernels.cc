// Each family of kernels alone, on one thread, compiled from a few lines of ONNX text. The argument is the row count.

#include <benchmark/benchmark.h>

#include <cmath>
#include <string>

#include "bindings/c/vmx.hpp"

namespace vmx::test {
namespace {

/// The shapes of a model's float inputs, and the work of one run.
struct Work {
  std::vector<std::vector<int64_t>> shapes;
  int64_t flops = 0;
};

void measure(benchmark::State& state, const std::string& graph, const Work& work) {
  const std::string text = "<ir_version: 9, opset_import: [\"\" : 20]> main " + graph;
  Context context(Program(text.data(), text.size()));
  context.setThreads(1);
  std::vector<std::vector<float>> data;
  std::vector<View> inputs;
  int64_t bytes = 0;
  for (const std::vector<int64_t>& shape : work.shapes) {
    int64_t count = 1;
    for (const int64_t size : shape) count *= size;
    std::vector<float>& elements = data.emplace_back(count);
    for (int64_t i = 0; i < count; ++i) elements[i] = std::sin(static_cast<float>(i));
    inputs.emplace_back(elements.data(), shape);
    bytes += count * static_cast<int64_t>(sizeof(float));
  }
  context.run(inputs);
  for ([[maybe_unused]] auto _ : state) benchmark::DoNotOptimize(context.run(inputs));
  state.SetBytesProcessed(state.iterations() * bytes);
  if (work.flops != 0) {
    state.counters["flops"] = {static_cast<double>(work.flops), benchmark::Counter::kIsIterationInvariantRate};
  }
}

void packedMatMul(benchmark::State& state) {
  const int64_t rows = state.range(0);
  measure(state, R"((float[m, 768] x) => (float[m, 3072] y) <int64[2] shape = {768, 3072}> {
            w = ConstantOfShape <value = float[1] {0.01}> (shape)
            y = MatMul (x, w) })",
          {{{rows, 768}}, 2 * rows * 768 * 3072});
}
BENCHMARK(packedMatMul)->Arg(1)->Arg(8)->Arg(33)->Arg(128)->Arg(2048);

void matMulOfActivations(benchmark::State& state) {
  const int64_t n = state.range(0);
  measure(state, "(float[m, k] a, float[k, n] b) => (float[m, n] y) { y = MatMul (a, b) }",
          {{{n, n}, {n, n}}, 2 * n * n * n});
}
BENCHMARK(matMulOfActivations)->Arg(77)->Arg(512);

void attention(benchmark::State& state) {
  const int64_t n = state.range(0);
  measure(state, R"((float[12, s, 64] q, float[12, s, 64] k, float[12, s, 64] v) => (float[12, s, 64] y) {
            turned = Transpose <perm = [0, 2, 1]> (k)
            scores = MatMul (q, turned)
            weights = Softmax (scores)
            y = MatMul (weights, v) })",
          {{{12, n, 64}, {12, n, 64}, {12, n, 64}}, 12 * n * n * 64 * 4});
}
BENCHMARK(attention)->Arg(33)->Arg(128)->Arg(384)->Arg(1500);

void overRows(benchmark::State& state, const std::string& node) {
  measure(state, "(float[m, 768] x, float[768] scale) => (float[?, ?] y) { y = " + node + " }",
          {{{state.range(0), 768}, {768}}});
}
BENCHMARK_CAPTURE(overRows, multiply, "Mul (x, scale)")->Arg(128);
BENCHMARK_CAPTURE(overRows, gelu, "Gelu (x)")->Arg(128);
BENCHMARK_CAPTURE(overRows, tanh, "Tanh (x)")->Arg(128);
BENCHMARK_CAPTURE(overRows, softmax, "Softmax (x)")->Arg(128);
BENCHMARK_CAPTURE(overRows, layerNorm, "LayerNormalization (x, scale)")->Arg(128);
BENCHMARK_CAPTURE(overRows, sum, "ReduceSum (x)")->Arg(128);
BENCHMARK_CAPTURE(overRows, transpose, "Transpose (x)")->Arg(128);

}  // namespace
}  // namespace vmx::test
