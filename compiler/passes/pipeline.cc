#include "compiler/ir/rewrite.h"
#include "compiler/ir/verify.h"
#include "compiler/passes/passes.h"

namespace vmx::compiler {

void simplifyGraph(Graph& graph) { Rewriter::run(graph, {}); }

void optimize(Graph& graph, const std::function<void(std::string_view)>& afterPass) {
  auto run = [&](std::string_view name, const std::function<void(Graph&)>& pass) {
    pass(graph);
    afterPass(name);
    verify(graph, name);
  };
  run("simplify", simplifyGraph);
  run("keep-float32", keepFloat32);
  // Patterns look for plain numbers. Weights wait, so that they are transposed, merged and packed in one go.
  run("fold-scalars", [](Graph& g) { foldConstants(g, 1); });
  run("pin-broadcasts", pinBroadcasts);
  run("grow-caches", growCaches);
  run("view-rotations", viewRotations);
  run("carry-layouts", carryLayouts);
  run("find-composites", findComposites);
  run("fold-affine-steps", foldAffineSteps);
  run("flush-subnormal-weights", flushSubnormalWeights);
  run("merge-projections", mergeProjections);
  run("pack-weights", graph.backend == Backend::Cuda ? arrangeCudaOperands : packWeights);
  run("fold-constants", [](Graph& g) { foldConstants(g, kMaxElements); });
  if (graph.backend == Backend::Cuda) return;
  run("share-tables", shareTables);
  run("narrow-weights", narrowWeights);
}

}  // namespace vmx::compiler
