#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "vm/cuda/ordering.h"

namespace vmx::cuda {

/// A CUDA stream, and the pinned memory through which it copies to and from the host.
class Stream {
 public:
  explicit Stream(const Device& device);

  bool isBorrowed() const { return borrowed_.has_value(); }
  /// Later runs go to the caller's stream, or with nothing to its own.
  void borrow(std::optional<StreamHandle> stream) { borrowed_ = stream; }
  /// Starts a run, behind the work that leave() left running.
  void enter();
  const StreamView& view() const { return view_; }
  StreamHandle handle() const { return view_.handle; }

  /// `from` may change once this returns.
  void upload(std::byte* to, std::span<const std::byte> from);
  /// `to` is filled by the next wait().
  void download(std::span<std::byte> to, const std::byte* from);
  bool isDownloading() const { return !downloads_.empty(); }

  void wait();
  /// Ends a run whose work may still be running.
  const Mark& leave();
  /// Ends a run that failed: waits, and completes no download.
  void abandon() noexcept;

 private:
  struct Download {
    std::byte* to;
    std::span<const std::byte> staged;
  };

  void refuseIfCapturing() const;
  /// Room for the first of `bytes`.
  std::span<std::byte> stage(size_t bytes);

  Device device_;
  // It is of the kind that orders itself with the default stream, where most callers make and read their tensors.
  Owned<StreamHandle> own_;
  std::optional<StreamHandle> borrowed_;
  StreamView view_;
  std::optional<Mark> left_;
  Owned<void*> staging_;
  size_t stagedBytes_ = 0;  // which the device may still be using
  std::vector<Download> downloads_;
};

}  // namespace vmx::cuda
