// The ONNX importer, and the compiler behind it as far as bytecode and kernel specs.

#include <sys/mman.h>

#include <cerrno>

#include "compiler/cpu/target.h"
#include "compiler/emit/function_emitter.h"
#include "compiler/evaluate.h"
#include "compiler/ir/verify.h"
#include "compiler/onnx/import.h"
#include "compiler/passes/passes.h"
#include "compiler/target/selection.h"
#include "tests/fuzz/fuzzer.h"

// A small model may rightly ask for constants of any size. Large ones fail here as they do on a small machine.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" void* __real_mmap(void* address, size_t bytes, int protection, int flags, int file, off_t offset);
extern "C" void* __wrap_mmap(void* address, size_t bytes, int protection, int flags, int file, off_t offset) {
  constexpr size_t kLargestMapping = size_t{32} << 20;
  if (bytes <= kLargestMapping) return __real_mmap(address, bytes, protection, flags, file, offset);
  errno = ENOMEM;
  return MAP_FAILED;
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace vmx::compiler;
  try {
    Graph graph;
    graph.evaluate = evaluateStatic;
    const ImportedModel model = importModel({.bytes = std::as_bytes(std::span(data, size))}, {}, graph);
    verify(graph, "import");
    const std::unique_ptr<Target> target = makeCpuTarget({hostProcessor()}, {});
    // Folding constants runs LLVM, which takes ten times as long as all the rest.
    if (size % 4 == 0) {
      optimize({graph, {}});
      target->lower({graph, {}});
    } else {
      target->selectKernels(graph);
      expandRunTimeDecoding(graph);
    }
    Module module;
    emitFunction(graph, model.signature, *target, module);
  } catch (const vmx::UserError&) {
    return 0;
  }
  return 0;
}
