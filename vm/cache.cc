// The caches that are extended together form a group. The first run gives them no spare rows, so a model whose outputs
// never come back pays nothing. Once they do, they move to memory with spare rows, and runs claim those in turn.
// Rows are written once, so every tensor that has been handed out keeps its value.

#include "vm/cache.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>

#include "format/error.h"
#include "format/layout.h"
#include "vm/cuda/executor.h"
#include "vm/lazy.h"

namespace vmx {
namespace {

struct Layout {
  int64_t runs = 0;  // the product of the sizes before the axis
  int64_t rowBytes = 0;

  int64_t bytesFor(int64_t rows) const { return runs * rows * rowBytes; }
  friend bool operator==(const Layout&, const Layout&) = default;
};

struct Group {
  struct Member {
    Layout layout;
    std::weak_ptr<std::byte> memory;  // the outputs own it, so keeping one cache does not keep the others
  };

  std::vector<Member> members;
  int64_t capacity = 0;
  bool hasSpareRows = false;
  std::atomic<int64_t> filled = 0;
};

/// The groups of all contexts, each by the address of its first cache and for as long as that lives.
struct Registry {
  std::mutex mutex;
  std::map<const std::byte*, std::shared_ptr<Group>, std::greater<>> groups;
};

constinit Lazy<Registry> registry;

/// A row of a group's caches.
struct Place {
  std::shared_ptr<Group> group;
  int64_t row = 0;
};

/// Where the first input starts. On a device that can only be the first row, since kernels there rely on alignment.
Place placeOfInputs(const Machine& machine, const Extension& extension) {
  const auto* address = static_cast<const std::byte*>(extension.input(0).data);
  const ForkSafeLock lock(registry.get().mutex);
  const auto found = registry.get().groups.lower_bound(address);
  if (found == registry.get().groups.end()) return {};
  const auto offset = reinterpret_cast<int64_t>(address) - reinterpret_cast<int64_t>(found->first);
  const int64_t row = offset / found->second->members[0].layout.rowBytes;
  return row < found->second->capacity && (offset == 0 || !machine.cuda) ? Place{found->second, row} : Place();
}

/// The memory of one cache, which all the outputs that lie in it share.
class CacheMemory {
 public:
  explicit CacheMemory(OutputMemory memory) : memory_(std::move(memory)) {}
  CacheMemory(const CacheMemory&) = delete;
  CacheMemory& operator=(const CacheMemory&) = delete;

  ~CacheMemory() {
    if (!isRegistered_) return;
    const ForkSafeLock lock(registry.get().mutex);
    registry.get().groups.erase(data());
  }

  std::byte* data() const { return memory_.data(); }

  void registerAsFirstOf(std::shared_ptr<Group> group) {
    const ForkSafeLock lock(registry.get().mutex);
    registry.get().groups[data()] = std::move(group);
    isRegistered_ = true;
  }

 private:
  OutputMemory memory_;
  bool isRegistered_ = false;
};

bool hasStrides(const TensorView& tensor, const Strides& wanted) {
  const Strides dense = stridesOf(tensor.shape);
  const int64_t* given = tensor.strides != nullptr ? tensor.strides : dense.data();
  for (size_t k = 0; k < tensor.shape.size(); ++k) {
    if (tensor.shape[k] > 1 && given[k] != wanted[k]) return false;
  }
  return true;
}

/// The outputs have elements, so these are bounded by their sizes.
Layout layoutOf(const Output& output, size_t axis) {
  return {elementCount(output.shape().first(axis)).value_or(0),
          elementCount(output.shape().subspan(axis + 1)).value_or(0) * bytesOf(output.dtype)};
}

/// Whether the inputs are the rows of the group's caches from that place on.
bool holdsInputs(const Place& place, const Machine& machine, const Extension& extension) {
  const Group& group = *place.group;
  if (!group.hasSpareRows || group.members.size() != extension.size()) return false;
  for (size_t k = 0; k < extension.size(); ++k) {
    const TensorView& input = extension.input(k);
    const Group::Member& member = group.members[k];
    const std::shared_ptr<std::byte> memory = member.memory.lock();
    if (memory == nullptr || input.data != memory.get() + place.row * member.layout.rowBytes ||
        input.isOnDevice != extension.output(k).isOnDevice ||
        member.layout != layoutOf(extension.output(k), extension.axis)) {
      return false;
    }
    if (hasStrides(input, stridesOf(input.shape, extension.axis, group.capacity))) continue;
    if (input.strides != nullptr) return false;
    throw UserError(ErrorKind::InvalidArgument,
                    "input '{}' is the output of an earlier run, but lacks that one's strides",
                    machine.function.inputs[extension.inputNumbers[k]]->name);
  }
  return true;
}

/// A quarter of the length bounds the waste, and a step then copies five rows on average. A short cache gets more,
/// if its rows are small. On a device it may get much more, as each move also changes the arguments of every graph.
int64_t wishedSpareRows(int64_t length, int64_t rowBytes, bool isOnDevice) {
  constexpr int64_t kRowsWhenShort = 64;
  const int64_t bytesWhenShort = isOnDevice ? int64_t{16} << 20 : int64_t{32} << 10;
  return std::max((length + 3) / 4, std::min(kRowsWhenShort, bytesWhenShort / rowBytes));
}

/// One block for each cache. On a device they are parts of one, because allocating there stalls the stream.
std::vector<OutputMemory> allocateFor(Machine& machine, const Group& group) {
  std::vector<OutputMemory> blocks;
  std::vector<int64_t> offsets = {0};
  for (const Group::Member& member : group.members) {
    const int64_t bytes = member.layout.bytesFor(group.capacity);
    if (!machine.cuda) blocks.push_back(machine.workspace.allocateCounted(bytes));
    offsets.push_back(offsets.back() + static_cast<int64_t>(roundUp(bytes, kBufferAlignment)));
  }
  if (!machine.cuda) return blocks;
  const std::shared_ptr<std::byte> whole = machine.cuda->allocateCounted(offsets.back());
  offsets.pop_back();
  for (const int64_t offset : offsets) blocks.emplace_back(std::shared_ptr<std::byte>(whole, whole.get() + offset));
  return blocks;
}

/// Copies what the outputs keep of their inputs to new memory, which the outputs then own.
std::shared_ptr<Group> moveToNewGroup(Machine& machine, const Extension& extension, bool wantsSpareRows) {
  auto group = std::make_shared<Group>();
  int64_t rowBytes = 0;  // of all the caches
  for (size_t k = 0; k < extension.size(); ++k) {
    machine.workspace.countOutput(static_cast<int64_t>(extension.output(k).bytes));
    group->members.push_back({layoutOf(extension.output(k), extension.axis)});
    rowBytes += group->members.back().layout.bytesFor(1);
  }
  const int64_t wished = wantsSpareRows ? wishedSpareRows(extension.length, rowBytes, machine.cuda != nullptr) : 0;
  group->capacity = extension.length + machine.workspace.grantSpareRows(wished, rowBytes);
  group->hasSpareRows = group->capacity > extension.length;
  group->filled = extension.length;

  std::vector<OutputMemory> blocks = allocateFor(machine, *group);
  std::shared_ptr<CacheMemory> first;
  for (size_t k = 0; k < extension.size(); ++k) {
    const auto owner = std::make_shared<CacheMemory>(std::move(blocks[k]));
    const std::shared_ptr<std::byte> memory(owner, owner->data());
    copyKept(machine, extension, k, memory.get(), group->capacity);
    group->members[k].memory = memory;
    extension.output(k).memory = OutputMemory(memory);
    if (k == 0) first = owner;
  }
  first->registerAsFirstOf(group);
  return group;
}

/// `to` is contiguous from `axis` on.
void copyOnHost(const TensorView& from, size_t axis, std::byte* to, const int64_t* toStrides) {
  if (axis == 0) copyElements(from, to);
  const int64_t width = bytesOf(from.dtype);
  for (int64_t i = 0; axis > 0 && i < from.shape[0]; ++i) {
    const std::byte* first = static_cast<const std::byte*>(from.data) + i * from.strides[0] * width;
    copyOnHost({from.dtype, from.shape.subspan(1), first, from.strides + 1}, axis - 1, to + i * toStrides[0] * width,
               toStrides + 1);
  }
}

}  // namespace

bool isFedBack(const Machine& machine, const Extension& extension) {
  return placeOfInputs(machine, extension).group != nullptr;
}

void dropOldest(const Extension& extension, int64_t capacity, int64_t dropped) {
  for (size_t k = 0; k < extension.size(); ++k) {
    Output& output = extension.output(k);
    const Layout layout = layoutOf(output, extension.axis);
    output.data += dropped * layout.rowBytes;
    output.bytes -= layout.bytesFor(dropped);
    output.sizes[extension.axis] -= dropped;
    output.strides = stridesOf(output.shape(), extension.axis, capacity);
  }
}

bool canShareMemory(const Machine& machine, const Extension& extension) {
  return std::ranges::all_of(extension.outputNumbers, [&](uint32_t number) {
    const Output& output = extension.outputs[number];
    return output.bytes > 0 && output.buffer.data() == nullptr && output.isOnDevice == (machine.cuda != nullptr);
  });
}

int64_t extendShared(Machine& machine, const Extension& extension) {
  const Place place = placeOfInputs(machine, extension);
  std::shared_ptr<Group> group = place.group;
  int64_t expected = place.row + extension.kept;
  const int64_t end = place.row + extension.length;
  if (group && holdsInputs(place, machine, extension) && end <= group->capacity &&
      group->filled.compare_exchange_strong(expected, end)) {
    for (size_t k = 0; k < extension.size(); ++k) {
      const std::shared_ptr<std::byte> memory = group->members[k].memory.lock();
      std::byte* first = memory.get() + place.row * group->members[k].layout.rowBytes;
      extension.output(k).memory = OutputMemory(std::shared_ptr<std::byte>(memory, first));
    }
  } else {
    group = moveToNewGroup(machine, extension, group != nullptr);
  }
  for (size_t k = 0; k < extension.size(); ++k) {
    Output& output = extension.output(k);
    output.data = output.memory.data();
    if (group->hasSpareRows) output.strides = stridesOf(output.shape(), extension.axis, group->capacity);
  }
  return group->capacity;
}

void copyKept(Machine& machine, const Extension& extension, size_t k, std::byte* to, int64_t capacity) {
  TensorView from = extension.input(k);
  if (extension.kept == 0 || extension.output(k).bytes == 0) return;
  if (machine.cuda && !from.isOnDevice) {
    from = {from.dtype, from.shape, machine.cuda->input(extension.inputNumbers[k], from)};
  }
  const Strides dense = stridesOf(from.shape);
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
