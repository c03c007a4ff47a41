#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>

#include "vm/machine.h"
#include "vm/program.h"
#include "vm/tensor.h"

namespace vmx {

/// Runs one function of a program for one caller at a time; only cancel() may be called meanwhile. Failures are
/// UserErrors, and the context works after them.
///
///     Context context(std::make_shared<Program>(path));
///     std::vector<Output> outputs(context.function().outputs.size());
///     context.run(inputs, outputs);
class Context {
 public:
  static constexpr int kMaxThreads = 1024;

  explicit Context(std::shared_ptr<const Program> program, size_t function = 0);

  const Program& program() const { return *machine_.program; }
  const fb::FunctionT& function() const { return machine_.function; }

  /// Fills in the outputs, replacing what they held; after a failure they hold nothing.
  void run(std::span<const TensorView> inputs, std::span<Output> outputs);
  /// Gives the outputs their shapes, and returns the bytes of arena that a run would need. It runs no kernel, and
  /// inputs need no data unless sizes depend on their values.
  int64_t dryRun(std::span<const TensorView> inputs, std::span<Output> outputs);
  /// How the latest dry run's launches divide among the threads. It is empty after a failure, and on CUDA.
  const ScalingModel& scaling() const { return machine_.scaling; }

  /// Fails as a run with that many inputs would.
  void checkInputCount(size_t count) const;

  /// Fails as setThreads would.
  static void checkThreadCount(int threads);
  /// With 0, as at the start, one for each physical core that the process may use.
  void setThreads(int threads);
  int threads() const { return machine_.pool.threads(); }
  /// Bounds the arena, the scratch, the copies of strided inputs and the outputs that one run allocates; 0 for no
  /// bound.
  void setMemoryLimit(int64_t bytes);
  /// What the context holds between runs, but for recycled outputs.
  int64_t memoryBytes() const { return machine_.workspace.regionBytes(); }
  void shareOutputs(std::shared_ptr<BlockPool> pool) { machine_.workspace.shareOutputs(std::move(pool)); }
  /// Returns to the system the memory that is kept for later runs.
  void trim();
  /// Queues the runs of a CUDA program in the caller's CUstream; with nothing, in the context's own.
  void setStream(std::optional<void*> stream);
  /// Restarts the random stream, which otherwise differs in every context.
  void setSeed(uint64_t seed) { machine_.randomState = seed; }

  /// Ends the run in progress at its next launch or backward jump. Any thread may call it.
  void cancel() { machine_.monitor.cancel(); }
  /// The running thread calls `shouldCancel` about every 50 ms of a run, between kernels.
  void setPoll(std::function<bool()> shouldCancel) { machine_.monitor.setPoll(std::move(shouldCancel)); }

  /// Turning it on starts from zero.
  void setProfiling(bool isOn);
  /// One entry for each of the executable's sites, and then one for each of its externals.
  std::span<const SiteProfile> profile() const { return machine_.monitor.profile(); }

 private:
  void begin(std::span<const TensorView> inputs, std::span<Output> outputs);
  void attempt(std::span<const TensorView> inputs, std::span<Output> outputs);

  Machine machine_;
};

}  // namespace vmx
