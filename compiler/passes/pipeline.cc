#include "compiler/ir/rewrite.h"
#include "compiler/ir/verify.h"
#include "compiler/passes/passes.h"

namespace vmx::compiler {

void simplifyGraph(Graph& graph) { Rewriter::run(graph, {}); }

void PassRunner::operator()(std::string_view name, const std::function<void(Graph&)>& pass) const {
  pass(graph_);
  if (afterPass_) afterPass_(name, graph_);
  verify(graph_, name);
}

void optimize(const PassRunner& run) {
  run("simplify", simplifyGraph);
  run("keep-float32", keepFloat32);
  // Patterns look for plain numbers. Weights wait for the target, so that they are merged and packed in one go.
  run("fold-scalars", [](Graph& graph) { foldConstants(graph, 1); });
  run("keep-codes", keepCodes);
  run("pin-broadcasts", pinBroadcasts);
  run("grow-caches", growCaches);
  run("view-rotations", viewRotations);
  run("find-composites", findComposites);
  run("fold-affine-steps", foldAffineSteps);
  run("merge-projections", mergeProjections);
}

}  // namespace vmx::compiler
