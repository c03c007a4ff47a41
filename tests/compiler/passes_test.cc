#include "compiler/passes/passes.h"

#include <gmock/gmock.h>

#include "compiler/cpu/target.h"
#include "compiler/evaluate.h"
#include "compiler/ir/print.h"
#include "compiler/ir/verify.h"
#include "compiler/onnx/import.h"

namespace vmx::compiler {
namespace {

using testing::HasSubstr;
using testing::Not;

std::string optimized(const std::string& graphText, const Target* target = nullptr) {
  const std::string text = "<ir_version: 8, opset_import: [\"\" : 17]> " + graphText;
  Graph graph;
  graph.evaluate = evaluateStatic;
  importModel({.bytes = std::as_bytes(std::span(text))}, {}, graph);
  optimize({graph, {}});
  if (target != nullptr) target->lower({graph, {}});
  return toString(graph);
}

TEST(PassesTest, ShapeComputationsVanish) {
  EXPECT_EQ(optimized(R"(main (float[b, s, 8] x) => (float[?, ?, ?, ?] y) <int64[2] heads = {-1, 4}> {
              leading = Shape <end = 2> (x)
              target = Concat <axis = 0> (leading, heads)
              y = Reshape (x, target)
            })"),
            "%0 = parameter 0 : float32[b, s, 8]\n"
            "%1 = reshape (%0) : float32[b, s, 2, 4]\n"
            "output 0 4 (%1)\n");
}

TEST(PassesTest, ViewsCompose) {
  EXPECT_EQ(optimized(R"(main (float[a, b] x) => (float[?, ?] y) {
              turned = Transpose (x)
              y = Transpose (turned)
            })"),
            "%0 = parameter 0 : float32[a, b]\n"
            "output 0 2 (%0)\n");
}

std::string layerNormWithMeanOver(const std::string& axis) {
  return optimized(R"(main (float[n, 8, 8] x) => (float[?, ?, ?] y) <float epsilon = {0.25}> {
    mean = ReduceMean <axes = [)" +
                   axis + R"(]> (x)
    centered = Sub (x, mean)
    squares = Mul (centered, centered)
    variance = ReduceMean <axes = [-1]> (squares)
    padded = Add (epsilon, variance)
    spread = Sqrt (padded)
    y = Div (centered, spread)
  })");
}

TEST(PassesTest, FindsLayerNorm) {
  EXPECT_EQ(layerNormWithMeanOver("-1"),
            "%0 = parameter 0 : float32[n, 8, 8]\n"
            "%1 = normalize 0.25 true (%0) : float32[n, 8, 8]\n"
            "output 0 3 (%1)\n");
}

TEST(PassesTest, AMeanOverAnotherAxisIsNoLayerNorm) {
  EXPECT_THAT(layerNormWithMeanOver("1"), HasSubstr("normalize 0.25 false"));
}

std::string geluWithFactor(const std::string& factor) {
  return optimized(R"(main (float[n] x) => (float[?] y) <float one = {1}, float root = {1.4142135}, float factor = {)" +
                   factor + R"(}> {
    scaled = Div (x, root)
    erf = Erf (scaled)
    shifted = Add (erf, one)
    halved = Mul (factor, shifted)
    y = Mul (halved, x)
  })");
}

TEST(PassesTest, FindsGeluButNotItsNeighbours) {
  EXPECT_THAT(geluWithFactor("0.5"), HasSubstr("%1 = map Gelu (%0)"));
  EXPECT_THAT(geluWithFactor("0.501"), Not(HasSubstr("Gelu")));
}

TEST(PassesTest, OnlyATargetPacksWeights) {
  const std::string text = R"(main (float[m, n] x) => (float[?, ?] y) <float[3, 2] w = {1, 2, 3, 4, 5, 6}> {
    turned = Transpose (w)
    y = MatMul (x, turned)
  })";
  EXPECT_THAT(optimized(text), HasSubstr("= matmul - false false (%2, %1) : float32[m, 3]"));
  EXPECT_EQ(optimized(text, makeCpuTarget({hostProcessor()}, {}).get()),
            "assume n == 2\n"
            "%0 = constant : float32[1, 2, 64]\n"
            "%1 = parameter 0 : float32[m, 2]\n"
            "%2 = packed_matmul 0 0 false (%1, %0) : float32[m, 3]\n"
            "output 0 2 (%2)\n");
}

TEST(PassesTest, DequantisedWeightsOutlastThePortablePasses) {
  const std::string graph = optimized(R"(main (uint8[m, 2] x) => (int32[?, ?] y)
      <int8[2, 2] w = {1, 2, 3, 4}, uint8 a = {7}, int8 b = {1}> { y = MatMulInteger (x, w, a, b) })");
  EXPECT_THAT(graph, testing::ContainsRegex("dequantize true false 0 [^\n]*int32\\[2, 2\\]"));
  EXPECT_THAT(graph, HasSubstr("= matmul "));
}

TEST(VerifierTest, RefusesAnIllTypedOp) {
  Graph graph;
  const Value x = graph.add(op::Parameter{0}, {}, {DType::F32, {4}});
  graph.addOp(op::Map{ScalarOp::Neg}, {x}, {{DType::F32, {5}}});
  EXPECT_THROW(verify(graph, "a test"), InternalError);
}

}  // namespace
}  // namespace vmx::compiler
