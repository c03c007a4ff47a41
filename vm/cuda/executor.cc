#include "vm/cuda/executor.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "format/error.h"
#include "vm/failure.h"
#include "vm/log.h"

namespace vmx::cuda {
namespace {

// Bounds a graph, and how far a loop runs ahead of the device.
constexpr size_t kMaxBatch = 2048;
constexpr uint32_t kNoSite = ~0U;

// Spare room keeps the addresses, and so the graphs, of a run that is a little larger. A region's first size is exact,
// which is all that a model of one shape needs.
size_t capacityFor(size_t bytes, size_t before) { return before == 0 ? bytes : bytes + bytes / 2; }

}  // namespace

Executor::Executor(Machine& machine)
    : machine_(machine),
      image_(*machine.program->cuda()),
      stream_(device()),
      graphs_(device()),
      blas_(std::in_place),
      regions_(outputRegion(machine.function.outputs.size()) + 1),
      mirrors_(machine.function.inputs.size()),
      outputs_(std::make_shared<DevicePool>(device())),
      control_(device(), sizeof(CudaFault)) {}

Executor::~Executor() {
  try {
    const Current current(device());
    blas_.reset();
  } catch (const UserError& error) {
    log(LogLevel::Warning, "{}", error.what());
  }
}

void Executor::trim() {
  graphs_.clear();
  for (Region& region : regions_) region = {};
  outputs_->clear();
}

void Executor::beginRun(std::span<const TensorView> inputs, std::span<const Output> outputs) {
  outputs_->hold(true);
  stream_.enter();
  if (isCaptured()) {
    DeviceBlock control(device(), sizeof(CudaFault));
    setAside_ = {std::exchange(regions_, std::vector<Region>(regions_.size())),
                 std::exchange(control_, std::move(control))};
    isControlClear_ = false;
  }
  for (const TensorView& input : inputs) {
    const std::shared_ptr<Loan> loan = input.isOnDevice ? Loan::at(input.data) : nullptr;
    if (loan == nullptr || std::ranges::count(read_, loan) != 0) continue;
    read_.emplace_back(loan)->uses().beforeReading(stream_.view());
  }
  for (const Output& output : outputs) {
    const std::shared_ptr<Loan> loan = output.isOnDevice ? Loan::at(output.buffer.data()) : nullptr;
    if (loan != nullptr) written_.emplace_back(loan)->uses().beforeWriting(device(), stream_.view());
  }
  std::ranges::fill(mirrors_, Mirror());
  if (!isControlClear_) driver().fill(addressOf(control_.data()), 0, sizeof(CudaFault), stream_.handle());
  isControlClear_ = true;
}

void Executor::endRun(std::span<Output> outputs) {
  flush();
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].isOnDevice) continue;
    stream_.download({outputs[i].data, outputs[i].bytes}, regions_[outputRegion(i)].block.data());
  }
  if (!stream_.isBorrowed() || stream_.isDownloading() || mayHaveFaulted_) {
    synchronize();
  } else if (!isCaptured()) {
    const Mark& end = stream_.leave();
    for (const auto& loan : read_) loan->uses().addReader(end);
    // A cache that grows in place is written too.
    for (const Output& output : outputs) {
      if (const auto loan = output.isOnDevice ? Loan::at(output.data) : nullptr) loan->uses().setWriter(end);
    }
  }
  finishRun();
}

void Executor::abandonRun() noexcept {
  batch_.clear();
  stream_.abandon();
  isControlClear_ = mayHaveFaulted_ = false;
  finishRun();
}

void Executor::finishRun() {
  if (setAside_) {
    for (Region& region : std::exchange(regions_, std::move(setAside_->regions))) {
      machine_.workspace.addDeviceBytes(-region.bytes);
      giveUp(std::move(region.block));
    }
    giveUp(std::exchange(control_, std::move(setAside_->control)));
    isControlClear_ = false;
    for (const auto& loan : read_) image_.keep(loan);
    for (const auto& loan : written_) image_.keep(loan);
    setAside_.reset();
  }
  read_.clear();
  written_.clear();
  outputs_->hold(false);
}

void Executor::giveUp(DeviceBlock block) const {
  if (isCaptured() && block.size() > 0) image_.keep(std::make_shared<DeviceBlock>(std::move(block)));
}

std::byte* Executor::reserve(size_t region, int64_t bytes, bool keepsContents) {
  bytes = std::max<int64_t>(bytes, 1);
  if (bytes > regions_[region].bytes) enlarge(regions_[region], bytes, keepsContents);
  return regions_[region].block.data();
}

void Executor::enlarge(Region& region, int64_t bytes, bool keepsContents) {
  machine_.workspace.checkLimit(bytes - region.bytes);
  if (const size_t before = region.block.size(); static_cast<size_t>(bytes) > before) {
    if (before > 0 && !keepsContents) {
      flush();
      giveUp(std::exchange(region.block, {}));
      machine_.workspace.addDeviceBytes(-std::exchange(region.bytes, 0));
    }
    DeviceBlock larger(device(), bytes, capacityFor(bytes, before));
    if (region.bytes > 0) {
      copy(larger.data(), region.block.data(), {}, region.bytes);
      flush();
    }
    giveUp(std::exchange(region.block, std::move(larger)));
    log(LogLevel::Debug, "a region on the device grew to {} bytes", region.block.size());
  }
  machine_.workspace.addDeviceBytes(bytes - region.bytes);
  region.bytes = bytes;
}

std::shared_ptr<std::byte> Executor::allocate(int64_t bytes) {
  machine_.workspace.countOutput(bytes);
  return allocateCounted(bytes);
}

std::shared_ptr<std::byte> Executor::allocateCounted(int64_t bytes) {
  const std::shared_ptr<Loan> loan = outputs_->take(bytes, stream_.view());
  if (isCaptured()) written_.push_back(loan);
  return {loan, loan->data()};
}

const std::byte* Executor::input(size_t index, const TensorView& tensor) {
  const auto* data = static_cast<const std::byte*>(tensor.data);
  const int64_t width = bytesOf(tensor.dtype);
  const int64_t bytes = elementCount(tensor.shape).value_or(0) * width;
  const bool isDense = isRowMajor(tensor);
  if (tensor.isOnDevice && bytes > 0 && isDense && addressOf(data) % kCudaTensorAlignment == 0) return data;
  if (mirrors_[index].onDevice != nullptr) return mirrors_[index].onDevice;

  std::byte* placed = reserve(machine_.inputRegion(index), bytes);
  if (!tensor.isOnDevice) {
    if (!isDense) {
      std::byte* gathered = machine_.workspace.reserve(machine_.inputRegion(index), bytes);
      gather(tensor, gathered);
      data = gathered;
    }
    // No launch in the batch uses this region, so the copy may go ahead of them.
    mirrors_[index] = {placed, {data, static_cast<size_t>(bytes)}};
    stream_.upload(placed, mirrors_[index].onHost);
  } else if (isDense) {
    copy(placed, data, {}, bytes);
  } else {
    std::array<StridedCopy::Axis, kMaxRank> layout = {};
    int64_t stride = width;
    for (size_t axis = tensor.shape.size(); axis-- > 0; stride *= tensor.shape[axis]) {
      layout[axis] = {tensor.shape[axis], stride, tensor.shape[axis] > 1 ? tensor.strides[axis] * width : 0};
    }
    copy(placed, data, std::span(layout).first(tensor.shape.size()), width);
  }
  return placed;
}

void Executor::launch(uint32_t kernel, uint32_t site, int64_t blocks, int64_t scratchBytes,
                      std::span<const int64_t> arguments) {
  const std::byte* scratch = scratchBytes > 0 ? reserve(machine_.scratchRegion(), scratchBytes) : nullptr;
  if (blocks <= 0) return;
  int64_t* next = std::ranges::copy(arguments, parameters_.data()).out;
  *next++ = static_cast<int64_t>(addressOf(scratch));
  *next++ = static_cast<int64_t>(addressOf(control_.data()));
  *next++ = site;
  const fb::ExecutableT& executable = machine_.program->executable();
  mayHaveFaulted_ |= !executable.sites[site]->faults.empty();
  enqueue(image_.kernel(kernel), site, blocks, {parameters_.data(), next}, executable.kernels[kernel]->buffer_count);
}

void Executor::copy(std::byte* to, const std::byte* from, std::span<const StridedCopy::Axis> layout,
                    int64_t elementBytes) {
  const StridedCopy plan(to, from, layout, elementBytes);
  if (plan.units == 0) return;
  const auto parameters = std::bit_cast<std::array<int64_t, sizeof plan / sizeof(int64_t)>>(plan);
  enqueue(image_.stridedCopy(), kNoSite, (plan.units - 1) / StridedCopy::kThreads + 1, parameters, 2);
}

void Executor::enqueue(const Kernel& kernel, uint32_t site, int64_t blocks, std::span<const int64_t> parameters,
                       size_t addresses) {
  if (blocks > kMaxCudaBlocks) {
    throw UserError(ErrorKind::Unsupported, "the inputs lead to a launch of {} blocks, but CUDA allows {}", blocks,
                    kMaxCudaBlocks);
  }
  if (batch_.size() == kMaxBatch) {
    if (!isCaptured()) stream_.wait();
    flush();
  }
  batch_.add(kernel, site, blocks, parameters, addresses);
}

bool Executor::multiply(const Gemm& gemm) {
  const Blas::Plan* plan = blas_->plan(gemm);
  if (plan == nullptr) return false;
  std::byte* workspace = reserve(libraryRegion(), static_cast<int64_t>(plan->choice.workspaceBytes));
  flush();
  blas_->run(*plan, gemm, workspace, stream_.handle());
  return true;
}

void Executor::send(std::byte* to, std::span<const std::byte> from) {
  flush();
  stream_.upload(to, from);
}

void Executor::fetch(std::span<std::byte> to, const std::byte* from) {
  for (const Mirror& mirror : mirrors_) {
    const Address offset = addressOf(from) - addressOf(mirror.onDevice);
    if (offset < mirror.onHost.size() && to.size() <= mirror.onHost.size() - offset) {
      std::ranges::copy(mirror.onHost.subspan(offset, to.size()), to.begin());
      return;
    }
  }
  flush();
  stream_.download(to, from);
}

void Executor::awaitFetches() {
  if (stream_.isDownloading()) synchronize();
}

void Executor::flush() {
  if (batch_.size() == 0) return;
  isCaptured() ? batch_.launch(stream_.handle()) : graphs_.launch(batch_, stream_.handle());
  batch_.clear();
}

void Executor::synchronize() {
  flush();
  fault_.id = 0;
  if (mayHaveFaulted_) stream_.download(std::as_writable_bytes(std::span(&fault_, 1)), control_.data());
  stream_.wait();
  mayHaveFaulted_ = false;
  if (fault_.id == 0) return;
  const auto site = static_cast<uint32_t>(fault_.id >> 32);
  VMX_ASSERT(site < machine_.program->executable().sites.size());
  failLaunch(machine_, site, {static_cast<int32_t>(fault_.id), fault_.values});
}

void Executor::startTimer() {
  if (!started_) started_ = create(device(), driver().createEvent, 0);
  if (!stopped_) stopped_ = create(device(), driver().createEvent, 0);
  flush();
  driver().recordEvent(started_.get(), stream_.handle());
}

int64_t Executor::stopTimer() {
  flush();
  driver().recordEvent(stopped_.get(), stream_.handle());
  synchronize();
  float milliseconds = 0;
  driver().getElapsedTime(&milliseconds, started_.get(), stopped_.get());
  return std::llround(milliseconds * 1e6);
}

}  // namespace vmx::cuda
