#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "vm/cpu/host.h"
#include "vm/cpu/thread_pool.h"
#include "vm/monitor.h"
#include "vm/program.h"
#include "vm/scaling.h"
#include "vm/tensor.h"
#include "vm/workspace.h"

namespace vmx {

namespace cuda {
class Executor;
}

/// The state that the interpreter works on, which lasts from run to run.
struct Machine {
  Machine(std::shared_ptr<const Program> loaded, size_t functionIndex);
  Machine(const Machine&) = delete;
  Machine& operator=(const Machine&) = delete;
  ~Machine();

  // The workspace holds the function's regions, then these.
  size_t scratchRegion() const { return function.regions; }
  size_t inputRegion(size_t input) const { return function.regions + 1 + input; }

  std::shared_ptr<const Program> program;
  const fb::FunctionT& function;
  std::vector<int64_t> integers;
  std::vector<int64_t> buffers;      // addresses, as kernels take them
  std::vector<int64_t> arguments;    // of the launch or external call in progress
  std::vector<TensorView> operands;  // of the external call in progress
  std::vector<int64_t> dryRegions;   // the bytes that a dry run has asked of each
  std::optional<uint64_t> randomState;
  int64_t lanes = bestHostTarget().lanes;
  int64_t dotWidth =
      dotWidthFor(program->target().starts_with(hostArchitecture()) ? program->target() : bestHostTarget().name);
  int64_t streams = coreStreams();
  int64_t cacheBytes = coreCacheBytes();
  Workspace workspace;
  ThreadPool pool;
  Monitor monitor;
  ScalingModel scaling;                  // of the latest dry run
  std::unique_ptr<cuda::Executor> cuda;  // null on the CPU
};

}  // namespace vmx
