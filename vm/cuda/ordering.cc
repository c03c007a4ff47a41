#include "vm/cuda/ordering.h"

#include <algorithm>

#include "vm/fork_guard.h"

namespace vmx::cuda {

StreamView StreamView::of(StreamHandle handle) {
  int status = 0;
  driver().getCaptureStatus(handle, &status);
  StreamView view = {.handle = handle, .isCapturing = status != 0};
  if (!view.isCapturing) driver().getStreamId(handle, &view.id);  // which some drivers refuse during a capture
  return view;
}

Mark StreamView::mark(const Device& device) const {
  Mark made = {create(device, driver().createEvent, kEventWithoutTiming), id};
  driver().recordEvent(made.event.get(), handle);
  return made;
}

void StreamView::follow(const Mark& mark) const {
  if (isCapturing) return driver().awaitEvent(mark.event.get());  // a graph cannot depend on work outside it
  if (mark.stream != id) driver().followEvent(handle, mark.event.get(), 0);
}

void Uses::setWriter(const Mark& mark) {
  const ForkSafeLock lock(mutex_);
  writer_ = mark;
}

void Uses::addReader(const Mark& mark) {
  const ForkSafeLock lock(mutex_);
  std::erase_if(readers_, [&](const Mark& earlier) {
    return earlier.stream == mark.stream || driver().queryEvent.call(earlier.event.get()) == 0;
  });
  readers_.push_back(mark);
}

void Uses::addOpenReader(const StreamView& stream) {
  const ForkSafeLock lock(mutex_);
  if (stream.isDefault() && stream.id != kUnknownStream) {
    isOpenToDefaultStream_ = true;
  } else if (std::ranges::count(openReaders_, stream.id) == 0) {
    openReaders_.push_back(stream.id);
  }
}

void Uses::beforeReading(const StreamView& stream) const {
  const ForkSafeLock lock(mutex_);
  if (writer_) stream.follow(*writer_);
}

void Uses::beforeWriting(const Device& device, const StreamView& stream) const {
  beforeReading(stream);
  const ForkSafeLock lock(mutex_);
  for (const Mark& reader : readers_) stream.follow(reader);
  if (isOpenToDefaultStream_ && !stream.isDefault()) stream.follow(StreamView::of(nullptr).mark(device));
}

bool Uses::canBeFollowedBy(const StreamView& stream) const {
  const ForkSafeLock lock(mutex_);
  if (stream.isCapturing) return openReaders_.empty() && !isOpenToDefaultStream_;
  return std::ranges::all_of(openReaders_, [&](StreamId reader) { return reader == stream.id; });
}

void Uses::clear() {
  const ForkSafeLock lock(mutex_);
  writer_.reset();
  readers_.clear();
  openReaders_.clear();
  isOpenToDefaultStream_ = false;
}

}  // namespace vmx::cuda
