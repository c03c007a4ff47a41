#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "vm/cuda/device.h"

// Order between streams. A caller's handle is used only during the call that gives it: the stream may be destroyed
// afterwards, and the per-thread stream has one handle in all threads. Events and the driver's numbers outlast it.
namespace vmx::cuda {

using StreamId = unsigned long long;
inline constexpr StreamId kUnknownStream = ~StreamId{0};

/// The work that a stream had been given at some moment.
struct Mark {
  std::shared_ptr<OpaqueEvent> event;
  StreamId stream = kUnknownStream;
};

/// A stream as the calling thread finds it now.
struct StreamView {
  static StreamView of(StreamHandle handle);

  bool isDefault() const { return reinterpret_cast<uintptr_t>(handle) <= 1; }
  Mark mark(const Device& device) const;
  /// Makes the stream's later work wait.
  void follow(const Mark& mark) const;

  StreamHandle handle = nullptr;
  StreamId id = kUnknownStream;
  /// The caller is recording its work into a graph.
  bool isCapturing = false;
};

/// The work on one block of memory that may not have ended yet. Any thread may use it.
class Uses {
 public:
  void setWriter(const Mark& mark);
  void addReader(const Mark& mark);
  /// For a stream that is given work on the block without VMX, until the block is released.
  void addOpenReader(const StreamView& stream);

  void beforeReading(const StreamView& stream) const;
  void beforeWriting(const Device& device, const StreamView& stream) const;
  /// Whether beforeWriting covers the open readers too. If not, only a wait for the whole device does.
  bool canBeFollowedBy(const StreamView& stream) const;
  void clear();

 private:
  mutable std::mutex mutex_;
  std::optional<Mark> writer_;
  std::vector<Mark> readers_;  // the latest of each stream
  std::vector<StreamId> openReaders_;
  bool isOpenToDefaultStream_ = false;
};

}  // namespace vmx::cuda
