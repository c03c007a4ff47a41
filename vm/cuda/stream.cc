#include "vm/cuda/stream.h"

#include <algorithm>

#include "format/error.h"
#include "format/kernel_abi.h"
#include "format/layout.h"

namespace vmx::cuda {
namespace {

constexpr size_t kStagingBytes = size_t{8} << 20;
// While the device takes one piece of an upload, the host fills the next.
constexpr size_t kPieceBytes = size_t{1} << 20;

}  // namespace

Stream::Stream(const Device& device)
    : device_(device), own_(create(device, driver().createStream, 0)), view_{own_.get()} {}

void Stream::enter() {
  view_ = {own_.get()};
  view_ = StreamView::of(borrowed_.value_or(own_.get()));
  if (left_) view_.follow(*left_);
}

void Stream::refuseIfCapturing() const {
  if (!view_.isCapturing) return;
  throw UserError(ErrorKind::Unsupported,
                  "the stream is being captured, but this run needs the host: it has a tensor there, a size that "
                  "depends on data, or an index to check; run it outside the capture, where VMX makes its own graphs");
}

std::span<std::byte> Stream::stage(size_t bytes) {
  refuseIfCapturing();
  if (!staging_) staging_ = create(device_, driver().allocatePinned, kStagingBytes, 0);
  const size_t size = std::min(bytes, kPieceBytes);
  if (stagedBytes_ + size > kStagingBytes) wait();
  std::byte* start = static_cast<std::byte*>(staging_.get()) + stagedBytes_;
  stagedBytes_ += roundUp(size, kBufferAlignment);
  return {start, size};
}

void Stream::upload(std::byte* to, std::span<const std::byte> from) {
  for (size_t done = 0; done < from.size();) {
    const std::span<std::byte> piece = stage(from.size() - done);
    std::copy_n(from.data() + done, piece.size(), piece.data());
    driver().copyToDevice(addressOf(to) + done, piece.data(), piece.size(), handle());
    done += piece.size();
  }
}

void Stream::download(std::span<std::byte> to, const std::byte* from) {
  for (size_t done = 0; done < to.size();) {
    const std::span<std::byte> piece = stage(to.size() - done);
    driver().copyToHost(piece.data(), addressOf(from) + done, piece.size(), handle());
    downloads_.push_back({to.data() + done, piece});
    done += piece.size();
  }
}

void Stream::wait() {
  refuseIfCapturing();
  driver().awaitStream(handle());
  left_.reset();
  for (const Download& download : downloads_) std::ranges::copy(download.staged, download.to);
  downloads_.clear();
  stagedBytes_ = 0;
}

const Mark& Stream::leave() { return left_.emplace(view_.mark(device_)); }

void Stream::abandon() noexcept {
  if (!view_.isCapturing) driver().awaitStream.orLog(handle());
  downloads_.clear();
}

}  // namespace vmx::cuda
