#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "format/cuda_abi.h"
#include "vm/cuda/blas.h"
#include "vm/cuda/graph_cache.h"
#include "vm/cuda/image.h"
#include "vm/cuda/loans.h"
#include "vm/cuda/stream.h"
#include "vm/cuda/strided_copy.h"
#include "vm/machine.h"

namespace vmx::cuda {

/// What one context keeps on a device, and the instructions of a CUDA function that touch it.
///
/// Launches gather in a batch, which goes to the driver when something else must follow them in the stream. Pointers
/// are the device's unless they are in a span. The device must be current, except for setStream() and the destructor.
class Executor {
 public:
  explicit Executor(Machine& machine);
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;
  ~Executor();

  const Device& device() const { return image_.device(); }
  void setStream(std::optional<StreamHandle> stream) { stream_.borrow(stream); }
  void trim();

  /// The run follows whatever other streams still do to those of its tensors that VMX has made.
  void beginRun(std::span<const TensorView> inputs, std::span<const Output> outputs);
  /// Delivers the outputs that go to the host. It does not wait if there are none, no kernel could have met a fault,
  /// and the stream is the caller's.
  void endRun(std::span<Output> outputs);
  /// Ends a run that failed.
  void abandonRun() noexcept;

  /// A region keeps its address until it has to grow.
  std::byte* reserve(size_t region, int64_t bytes, bool keepsContents = false);
  void swap(size_t a, size_t b) { std::swap(regions_[a], regions_[b]); }
  /// Memory for an output to own. It counts against the memory limit.
  std::shared_ptr<std::byte> allocate(int64_t bytes);
  /// For bytes that the workspace has already allowed.
  std::shared_ptr<std::byte> allocateCounted(int64_t bytes);

  /// The elements on the device, aligned and in row-major order.
  const std::byte* input(size_t index, const TensorView& tensor);
  /// Where kernels write an output that is not to stay on the device.
  std::byte* stageOutput(size_t index, int64_t bytes) { return reserve(outputRegion(index), bytes); }

  /// `arguments` holds the buffers and the integers.
  void launch(uint32_t kernel, uint32_t site, int64_t blocks, int64_t scratchBytes, std::span<const int64_t> arguments);
  /// Whether the library took it.
  bool multiply(const Gemm& gemm);
  /// Within the device. It joins the batch like any launch.
  void copy(std::byte* to, const std::byte* from, std::span<const StridedCopy::Axis> layout, int64_t elementBytes);
  void send(std::byte* to, std::span<const std::byte> from);
  /// `to` is filled by the next awaitFetches(). What is part of an input on the host comes from there at once.
  void fetch(std::span<std::byte> to, const std::byte* from);
  void awaitFetches();

  /// The nanoseconds that the device takes for what is queued between the two calls.
  void startTimer();
  int64_t stopTimer();

 private:
  struct Region {
    DeviceBlock block;
    int64_t bytes = 0;  // the most that was asked of it
  };

  /// An input whose elements the host has too.
  struct Mirror {
    const std::byte* onDevice = nullptr;
    std::span<const std::byte> onHost;
  };

  /// The context's own memory, while a run is captured into the caller's graph. That may be launched at any time, so
  /// all the memory that it uses is left to it for as long as the program lives.
  struct SetAside {
    std::vector<Region> regions;
    DeviceBlock control;
  };

  // The machine's regions come first.
  size_t outputRegion(size_t output) const { return machine_.inputRegion(machine_.function.inputs.size()) + output; }
  size_t libraryRegion() const { return regions_.size() - 1; }

  bool isCaptured() const { return stream_.view().isCapturing; }
  void giveUp(DeviceBlock block) const;
  void finishRun();
  void enlarge(Region& region, int64_t bytes, bool keepsContents);
  void enqueue(const Kernel& kernel, uint32_t site, int64_t blocks, std::span<const int64_t> parameters,
               size_t addresses);
  void flush();
  /// Waits for all that is queued, and throws for a fault that a kernel has met.
  void synchronize();

  Machine& machine_;
  const Image& image_;
  Stream stream_;
  Batch batch_;
  GraphCache graphs_;
  std::optional<Blas> blas_;
  std::vector<Region> regions_;
  std::vector<Mirror> mirrors_;
  std::shared_ptr<DevicePool> outputs_;
  std::vector<std::shared_ptr<Loan>> read_, written_;  // by the run in progress
  std::optional<SetAside> setAside_;
  DeviceBlock control_;
  bool isControlClear_ = false;
  bool mayHaveFaulted_ = false;
  CudaFault fault_ = {};
  std::array<int64_t, kMaxCudaParameters> parameters_ = {};
  Owned<EventHandle> started_, stopped_;
};

}  // namespace vmx::cuda
