#include "compiler/evaluate.h"

#include "compiler/cpu/target.h"
#include "compiler/emit/function_emitter.h"
#include "compiler/ir/rewrite.h"
#include "vm/context.h"

namespace vmx::compiler {

std::vector<Blob> evaluateStatic(const std::vector<Value>& values) {
  if (values.empty()) return {};
  Graph graph;
  Signature signature;
  for (const Value value : copyStatic(values, graph)) {
    graph.addOp(op::Output{static_cast<int>(signature.outputs.size()), value.rank()}, {value}, {});
    signature.outputs.push_back({"a constant"});
  }
  const std::unique_ptr<Target> host = makeCpuTarget({hostProcessor()}, {.winograd = false, .runsOnce = true});
  host->selectKernels(graph);
  Module module;
  emitFunction(graph, signature, *host, module);
  Context context(std::make_shared<Program>(module.load(*host)));
  std::vector<Output> outputs(values.size());
  context.run({}, outputs);

  std::vector<Blob> blobs;
  for (Output& output : outputs) {
    blobs.push_back({{output.data, output.bytes}, std::make_shared<OutputMemory>(std::move(output.memory))});
  }
  return blobs;
}

}  // namespace vmx::compiler
