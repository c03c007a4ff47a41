#include "tests/cuda/driver/streams.h"

#include <unistd.h>

#include <algorithm>

namespace standin {

void Streams::Stream::runUpTo(uint32_t count) {
  while (started < count) {
    const Work work = std::move(pending.front());
    pending.pop_front();
    ++started;
    work();
  }
}

void Streams::Stream::refuseInCapture() {
  if (!captured) return;
  hasSpoiltCapture = true;
  throw Failure(Result::CaptureUnsupported, "not allowed while a stream is being captured");
}

bool Streams::Mark::isReached() const { return !stream || stream->started >= clock[stream->number]; }

Streams::Streams(Timeline& timeline, std::mt19937_64& chance)
    : timeline_(timeline), chance_(chance), default_(add(true)) {}

std::shared_ptr<Streams::Stream> Streams::add(bool isBlocking) {
  const uint32_t number = count_++;
  return all_.emplace_back(
      std::make_shared<Stream>(Stream{.number = number, .isBlocking = isBlocking, .clock = Clock(count_)}));
}

std::shared_ptr<Streams::Stream> Streams::streamOf(Handle handle) {
  constexpr Handle kPerThread = 2;
  if (handle != kPerThread) return handle < kPerThread ? default_ : handles_[handle];
  std::shared_ptr<Stream>& own = ofThreads_[gettid()];
  return own ? own : own = add(true);
}

Handle Streams::create(bool isBlocking) { return handles_.add(add(isBlocking)); }

void Streams::destroy(Handle handle) {
  handles_[handle]->isDestroyed = true;
  handles_.remove(handle);
}

uint32_t Streams::numberOf(Handle handle) {
  refuseInCapture(handle);
  return streamOf(handle)->number;
}

void Streams::append(const std::shared_ptr<Stream>& stream, std::vector<Mark> earlier, Work work) {
  stream->refuseInCapture();
  for (const std::shared_ptr<Stream>& other : all_) {
    if (other == stream || !other->isBlocking || !stream->isBlocking || (other != default_ && stream != default_))
      continue;
    other->refuseInCapture();
    earlier.push_back({other, other->clock});
  }
  for (const Mark& mark : earlier) join(stream->clock, mark.clock);
  join(stream->clock, host_);
  ++stream->clock[stream->number];
  stream->pending.emplace_back(
      [this, earlier = std::move(earlier), number = stream->number, clock = stream->clock, work = std::move(work)] {
        for (const Mark& mark : earlier) mark.stream->runUpTo(mark.clock[mark.stream->number]);
        timeline_.beginWork(number, clock);
        work();
      });
}

void Streams::enqueue(Handle handle, Work work) {
  const std::shared_ptr<Stream> stream = streamOf(handle);
  stream->captured ? stream->captured->push_back(std::move(work)) : append(stream, {}, std::move(work));
}

Streams::Mark Streams::record(Handle handle, Work work) {
  const std::shared_ptr<Stream> stream = streamOf(handle);
  append(stream, {}, std::move(work));
  return {stream, stream->clock};
}

void Streams::follow(Handle handle, const Mark& mark) {
  if (mark.stream) append(streamOf(handle), {mark}, [] {});
}

void Streams::stir() {
  std::vector<std::shared_ptr<Stream>> busy;
  std::ranges::copy_if(all_, std::back_inserter(busy), [](const auto& stream) { return !stream->pending.empty(); });
  std::ranges::shuffle(busy, chance_);
  for (const auto& stream : busy) stream->runUpTo(stream->started + chance_() % (stream->pending.size() + 1));
}

void Streams::await(const Mark& mark) {
  if (!mark.stream) return;
  stir();
  mark.stream->runUpTo(mark.clock[mark.stream->number]);
  join(host_, mark.clock);
}

void Streams::awaitAll() {
  for (const auto& stream : all_) stream->refuseInCapture();
  for (const auto& stream : all_) await({stream, stream->clock});
  std::erase_if(all_, [](const auto& stream) { return stream->isDestroyed; });
}

void Streams::discardAll() {
  for (const auto& stream : all_) {
    stream->started += stream->pending.size();
    stream->pending.clear();
    stream->captured.reset();
    join(host_, stream->clock);
  }
}

void Streams::beginCapture(Handle handle) {
  const std::shared_ptr<Stream> stream = streamOf(handle);
  if (stream == default_ || stream->captured)
    throw Failure(Result::CaptureUnsupported, "the stream cannot be captured");
  stream->captured.emplace();
  stream->hasSpoiltCapture = false;
}

std::vector<Work> Streams::endCapture(Handle handle) {
  const std::shared_ptr<Stream> stream = streamOf(handle);
  const std::optional<std::vector<Work>> works = std::exchange(stream->captured, std::nullopt);
  if (!works || stream->hasSpoiltCapture) throw Failure(Result::CaptureInvalidated, "there is no valid capture");
  return *works;
}

bool Streams::isCapturing(Handle handle) { return streamOf(handle)->captured.has_value(); }

void Streams::refuseInCapture(Handle handle) { streamOf(handle)->refuseInCapture(); }

void Streams::refuseInStrictCapture() {
  constexpr int kRelaxed = 2;
  if (captureMode() == kRelaxed) return;
  for (const auto& stream : all_) stream->refuseInCapture();
}

int& Streams::captureMode() {
  thread_local int mode = 0;
  return mode;
}

}  // namespace standin
