#include "tests/cuda/driver/races.h"

#include <algorithm>
#include <bit>

#include "tests/cuda/driver/failure.h"

namespace standin {

void join(Clock& clock, const Clock& other) {
  clock.resize(std::max(clock.size(), other.size()));
  for (size_t i = 0; i < other.size(); ++i) clock[i] = std::max(clock[i], other[i]);
}

void Timeline::beginWork(uint32_t stream, const Clock& clock) {
  clock_ = clock;
  started_.resize(std::max(started_.size(), clock.size()));
  started_[stream] = clock[stream];
  followsAll_ = true;
  for (uint32_t other = 0; other < started_.size(); ++other)
    followsAll_ &= started_[other] == 0 || covers(other, started_[other]);
  works_.push_back({actor_ + 1, stream, clock[stream]});
  beginLaunch();
}

void Timeline::beginLaunch() {
  launch_ = ++actor_;
  horizon_ = followsAll_ ? launch_ : 1;
}

bool Timeline::isOrderedByStreams(uint32_t actor) const {
  if (isOfThisLaunch(actor)) return false;
  const Work& work = *std::prev(std::ranges::upper_bound(works_, actor, {}, &Work::firstActor));
  return covers(work.stream, work.number);
}

void History::note(uint64_t offset, uint64_t size, Access access, const Timeline& timeline) {
  while (size > 0) {
    const uint64_t number = offset / kPageBytes;
    if (number >= pages_.size()) pages_.resize(number + 1);
    if (!pages_[number]) pages_[number] = std::make_unique<Page>();
    const uint64_t part = std::min(size, kPageBytes - offset % kPageBytes);
    noteIn(*pages_[number], offset % kPageBytes, part, access, timeline);
    offset += part;
    size -= part;
  }
}

void History::noteIn(Page& page, uint32_t offset, uint32_t size, Access access, const Timeline& timeline) {
  if (const auto shift = static_cast<uint32_t>(std::countr_zero(offset | size)); shift < page.shift) {
    page.cells.resize(kPageBytes >> shift);
    for (size_t i = page.cells.size(); i-- > 0;) page.cells[i] = page.cells[i >> (page.shift - shift)];
    page.shift = shift;
  }
  auto check = [&](uint32_t other, const char* what, bool mayShareLaunch) {
    if (timeline.precedes(other) || (mayShareLaunch && timeline.isOfThisLaunch(other))) return;
    throw Failure(Result::LaunchFailed, "race in global memory with a {} by another {}", what,
                  timeline.isOfThisLaunch(other) ? "block" : "stream");
  };
  for (uint32_t i = offset >> page.shift; i < (offset + size) >> page.shift; ++i) {
    Cell& cell = page.cells[i];
    check(cell.writer, "write", cell.isAtomic != 0 && access != Access::Write);
    if (access == Access::Read) {
      cell.readers[timeline.isOfThisLaunch(cell.readers[0]) || !timeline.precedes(cell.readers[0]) ? 1 : 0] =
          timeline.actor();
      continue;
    }
    for (const uint32_t reader : cell.readers) check(reader, "read", access == Access::Atomic);
    cell.writer = timeline.actor();
    cell.isAtomic = access == Access::Atomic ? 1 : 0;
  }
}

}  // namespace standin
