// The caches that are extended together lie in one slab. The first run gives them no spare room, so a model whose
// outputs never come back pays nothing. Once they do, they move to a slab with room, and runs claim its rows in turn.
// Rows are written once, so every tensor that has been handed out keeps its value.

#include "vm/cache.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <mutex>
#include <unordered_map>

#include "format/error.h"
#include "format/layout.h"
#include "vm/cuda/executor.h"

namespace vmx {
namespace {

using Strides = std::array<int64_t, kMaxRank>;

struct Slab {
  struct Part {
    int64_t offset = 0;
    int64_t runs = 0;  // the product of the sizes before the axis
    int64_t rowBytes = 0;
    friend bool operator==(const Part&, const Part&) = default;
  };

  Slab() = default;
  Slab(const Slab&) = delete;
  Slab& operator=(const Slab&) = delete;
  ~Slab();
  std::byte* data() const { return sparse.data() != nullptr ? sparse.data() : dense.data(); }

  OutputMemory dense;
  Mapping sparse;
  std::vector<Part> parts;
  int64_t capacity = 0;
  bool isShared = false;
  std::atomic<int64_t> filled = 0;
};

/// The live slabs of all contexts, by address.
struct Registry {
  std::mutex mutex;
  std::unordered_map<const void*, std::weak_ptr<Slab>> slabs;
};

// Never destroyed, since outputs may be released while the process exits. A fork waits for the lock, so that no child
// starts with it held by a thread that the child lacks.
Registry& registry() {
  static auto* const instance = new Registry;
  constexpr auto kUnlock = [] { instance->mutex.unlock(); };
  [[maybe_unused]] static const int registered = pthread_atfork([] { instance->mutex.lock(); }, kUnlock, kUnlock);
  return *instance;
}

Slab::~Slab() {
  const std::scoped_lock lock(registry().mutex);
  registry().slabs.erase(data());
}

std::shared_ptr<Slab> slabAt(const void* address) {
  const std::scoped_lock lock(registry().mutex);
  const auto found = registry().slabs.find(address);
  return found != registry().slabs.end() ? found->second.lock() : nullptr;
}

/// In elements, for memory whose length along `axis` is `capacity`.
Strides stridesOf(std::span<const int64_t> shape, size_t axis, int64_t capacity) {
  Strides strides = {};
  uint64_t stride = 1;  // it wraps only in a tensor with no elements
  for (size_t k = shape.size(); k-- > 0; stride *= k == axis ? capacity : shape[k])
    strides[k] = static_cast<int64_t>(stride);
  return strides;
}

bool hasStrides(const TensorView& tensor, const Strides& wanted) {
  const Strides dense = stridesOf(tensor.shape, tensor.shape.size(), 0);
  const int64_t* given = tensor.strides != nullptr ? tensor.strides : dense.data();
  for (size_t k = 0; k < tensor.shape.size(); ++k) {
    if (tensor.shape[k] > 1 && given[k] != wanted[k]) return false;
  }
  return true;
}

/// The outputs have elements, so these are bounded by their sizes.
Slab::Part partFor(const Output& output, size_t axis, int64_t offset) {
  return {offset, elementCount(output.shape().first(axis)).value_or(0),
          elementCount(output.shape().subspan(axis + 1)).value_or(0) * bytesOf(output.dtype)};
}

/// Whether the inputs are the first rows of the slab's parts.
bool holdsInputs(const Slab& slab, const Machine& machine, const Extension& extension) {
  if (!slab.isShared || slab.parts.size() != extension.size()) return false;
  for (size_t k = 0; k < extension.size(); ++k) {
    const TensorView& input = extension.input(k);
    const Slab::Part& part = slab.parts[k];
    if (input.data != slab.data() + part.offset || input.isOnDevice != extension.output(k).isOnDevice ||
        part != partFor(extension.output(k), extension.axis, part.offset)) {
      return false;
    }
    if (hasStrides(input, stridesOf(input.shape, extension.axis, slab.capacity))) continue;
    if (input.strides != nullptr) return false;
    throw UserError(ErrorKind::InvalidArgument,
                    "input '{}' is the output of an earlier run, but lacks that one's strides",
                    machine.function.inputs[extension.inputNumbers[k]]->name);
  }
  return true;
}

std::shared_ptr<Slab> newSlab(Machine& machine, const Extension& extension, bool hasRoom) {
  constexpr int64_t kLeastRoom = 64;
  auto slab = std::make_shared<Slab>();
  slab->isShared = hasRoom;
  slab->capacity = extension.length + (hasRoom ? std::max(extension.length / 2, kLeastRoom) : 0);
  slab->filled = extension.length;
  int64_t bytes = 0;
  for (size_t k = 0; k < extension.size(); ++k) {
    const Slab::Part& part = slab->parts.emplace_back(partFor(extension.output(k), extension.axis, bytes));
    bytes += roundUp(part.runs * slab->capacity * part.rowBytes, kBufferAlignment);
    machine.workspace.checkLimit(bytes);
  }
  if (machine.cuda) {
    slab->dense = OutputMemory(machine.cuda->allocate(bytes));
  } else if (hasRoom) {
    machine.workspace.countOutput(bytes);
    slab->sparse = Mapping::sparse(bytes);
  } else {
    slab->dense = machine.workspace.allocateOutput(bytes);
  }
  for (size_t k = 0; k < extension.size(); ++k) {
    copyKept(machine, extension, k, slab->data() + slab->parts[k].offset, slab->capacity);
  }
  const std::scoped_lock lock(registry().mutex);
  registry().slabs[slab->data()] = slab;
  return slab;
}

/// `to` is contiguous from `axis` on.
void copyOnHost(const TensorView& from, size_t axis, std::byte* to, const int64_t* toStrides) {
  if (axis == 0 && isRowMajor(from)) {
    std::ranges::copy(extentOf(from), to);
  } else if (axis == 0) {
    gather(from, to);
  }
  const int64_t width = bytesOf(from.dtype);
  for (int64_t i = 0; axis > 0 && i < from.shape[0]; ++i) {
    const std::byte* first = static_cast<const std::byte*>(from.data) + i * from.strides[0] * width;
    copyOnHost({from.dtype, from.shape.subspan(1), first, from.strides + 1}, axis - 1, to + i * toStrides[0] * width,
               toStrides + 1);
  }
}

}  // namespace

bool canShareMemory(const Machine& machine, const Extension& extension) {
  return std::ranges::all_of(extension.outputNumbers, [&](uint32_t number) {
    const Output& output = extension.outputs[number];
    return output.bytes > 0 && output.buffer.data() == nullptr && output.isOnDevice == (machine.cuda != nullptr);
  });
}

int64_t extendShared(Machine& machine, const Extension& extension) {
  std::shared_ptr<Slab> slab = slabAt(extension.input(0).data);
  int64_t expected = extension.kept;
  if (!slab || !holdsInputs(*slab, machine, extension) || extension.length > slab->capacity ||
      !slab->filled.compare_exchange_strong(expected, extension.length)) {
    slab = newSlab(machine, extension, slab != nullptr);
  }
  for (size_t k = 0; k < extension.size(); ++k) {
    Output& output = extension.output(k);
    output.data = slab->data() + slab->parts[k].offset;
    output.memory = OutputMemory(std::shared_ptr<std::byte>(slab, output.data));
    if (slab->isShared) output.strides = stridesOf(output.shape(), extension.axis, slab->capacity);
  }
  return slab->capacity;
}

void copyKept(Machine& machine, const Extension& extension, size_t k, std::byte* to, int64_t capacity) {
  TensorView from = extension.input(k);
  if (extension.kept == 0 || extension.output(k).bytes == 0) return;
  if (machine.cuda && !from.isOnDevice) {
    from = {from.dtype, from.shape, machine.cuda->input(extension.inputNumbers[k], from)};
  }
  const Strides dense = stridesOf(from.shape, from.shape.size(), 0);
  if (from.strides == nullptr) from.strides = dense.data();
  Strides sizes = extension.output(k).sizes;
  sizes[extension.axis] = extension.kept;
  from.shape = std::span(sizes).first(from.shape.size());
  const Strides toStrides = stridesOf(from.shape, extension.axis, capacity);
  if (!machine.cuda) return copyOnHost(from, extension.axis, to, toStrides.data());

  const int64_t width = bytesOf(from.dtype);
  std::array<cuda::StridedCopy::Axis, kMaxRank> layout = {};
  for (size_t axis = 0; axis < from.shape.size(); ++axis) {
    layout[axis] = {sizes[axis], toStrides[axis] * width, sizes[axis] > 1 ? from.strides[axis] * width : 0};
  }
  machine.cuda->copy(to, static_cast<const std::byte*>(from.data), std::span(layout).first(from.shape.size()), width);
}

}  // namespace vmx
