// A run overwrites a few rows of a cache of a fixed size, but must leave its input as it is. So two blocks of memory
// take turns. Once the caller has let go of the version before the input, that one lacks only the rows of one run, and
// becomes the output. An output is read-only from the time that the caller has fed one back, so that this holds.

#include "vm/fixed_cache.h"

#include <algorithm>
#include <mutex>
#include <unordered_map>
#include <utility>

#include "vm/lazy.h"

namespace vmx {
namespace {

struct Version {
  OutputMemory memory;
  size_t bytes = 0;
  bool isReadOnly = false;
  bool isLent = true;
  /// It differs from this one, if there is any, only in these rows.
  std::shared_ptr<Version> previous;
  int64_t length = 0;
  int64_t rowBytes = 0;
  std::vector<int64_t> positions;
};

/// The versions that callers hold, by their addresses. Its mutex also guards what changes in them.
struct Versions {
  std::mutex mutex;
  std::unordered_map<const void*, std::shared_ptr<Version>> lent;
};

constinit Lazy<Versions> versions;

std::shared_ptr<std::byte> lend(const std::shared_ptr<Version>& version) {
  const std::shared_ptr<std::byte> loan(version->memory.data(), [version](const std::byte* data) {
    std::shared_ptr<Version> previous;  // freed after the lock
    const ForkSafeLock lock(versions.get().mutex);
    versions.get().lent.erase(data);
    version->isLent = false;
    previous = std::move(version->previous);
  });
  const ForkSafeLock lock(versions.get().mutex);
  versions.get().lent[loan.get()] = version;
  return loan;
}

struct Ancestors {
  std::shared_ptr<Version> input;
  OutputMemory spare;  // of the version before, if nobody holds that
};

Ancestors ancestorsOf(const TensorView& input, size_t bytes) {
  std::shared_ptr<Version> previous;
  const ForkSafeLock lock(versions.get().mutex);
  const auto found = versions.get().lent.find(input.data);
  if (found == versions.get().lent.end() || found->second->bytes != bytes || !isRowMajor(input)) return {};
  previous = std::move(found->second->previous);
  return {found->second, previous && !previous->isLent ? std::exchange(previous->memory, {}) : OutputMemory()};
}

void catchUp(const Version& newer, std::byte* older) {
  for (size_t run = 0; run < newer.bytes; run += newer.length * newer.rowBytes) {
    for (const int64_t position : newer.positions) {
      const size_t offset = run + position * newer.rowBytes;
      std::copy_n(newer.memory.data() + offset, newer.rowBytes, older + offset);
    }
  }
}

}  // namespace

void renewCache(Workspace& workspace, const TensorView& input, const ChangedRows& rows, Output& output) {
  const auto bytes = static_cast<int64_t>(output.bytes);
  workspace.countOutput(bytes);
  Ancestors ancestors = ancestorsOf(input, output.bytes);
  const auto version =
      std::make_shared<Version>(Version{.bytes = output.bytes, .isReadOnly = ancestors.input != nullptr});
  if (ancestors.spare.data() != nullptr) {
    version->memory = std::move(ancestors.spare);
    catchUp(*ancestors.input, version->memory.data());
  } else {
    version->memory = workspace.allocateCounted(bytes);
    copyElements(input, version->memory.data());
  }
  const bool changesFew = std::ssize(rows.positions) < rows.length &&
                          std::ranges::all_of(rows.positions, [&](int64_t at) { return at >= 0 && at < rows.length; });
  if (version->isReadOnly && ancestors.input->isReadOnly && changesFew) {
    version->previous = ancestors.input;
    version->length = rows.length;
    version->rowBytes = rows.rowBytes;
    version->positions.assign(rows.positions.begin(), rows.positions.end());
  }
  output.memory = OutputMemory(lend(version));
  output.data = output.memory.data();
  if (version->isReadOnly) output.strides = stridesOf(output.shape());
}

}  // namespace vmx
