#include "compiler/cpu/prefetch.h"

namespace vmx::compiler {
namespace {

constexpr int kStreamBits = 3;
constexpr int64_t kStreams = 1 << kStreamBits;
constexpr int64_t kPageBytes = 4096;
constexpr int64_t kWindowBytes = kStreams * kPageBytes;
constexpr int64_t kSingleStreamLead = 2 * kPageBytes;

/// Maps the steps through one window to those that go round the pages of the next.
Val inNextWindow(Val place, int64_t step, int64_t page) {
  const Val window = (place & -(kStreams * page)) + kStreams * page;
  const Val stream = (place & ((kStreams - 1) * step)) * (page / step);
  return window + stream + (shiftRightUnsigned(place, kStreamBits) & (page - step));
}

void fetch(Val address, Val wanted, int64_t bytes, Val isWanted) {
  const Val target = advance(address, select(isWanted, wanted - addressOf(address), 0), Kind::I8);
  for (int64_t line = 0; line < bytes; line += kCacheLineBytes) prefetch(advance(target, line, Kind::I8), false);
}

/// Runs `sideBySide`, unless the core wants one stream.
void fetchOrElse(const Stream& stream, Val address, int64_t bytes, const Code::Body& sideBySide) {
  address.code().when(stream.pages > 1, sideBySide, [&] {
    const Val first =
        advance(stream.end, min(addressOf(address) + kSingleStreamLead - addressOf(stream.end), 0), Kind::I8);
    for (int64_t line = 0; line < bytes; line += kCacheLineBytes) prefetchOnce(advance(first, line, Kind::I8));
  });
}

}  // namespace

void Stream::fetchAhead(Val address, int64_t bytes) const {
  fetchOrElse(*this, address, bytes, [&] {
    const Val wanted = inNextWindow(addressOf(address), bytes, kPageBytes);
    fetch(address, wanted, bytes, wanted < addressOf(end));
  });
}

void Stream::fetchLinesAhead(Val address, int lines) const {
  fetchOrElse(*this, address, lines * kCacheLineBytes, [&] {
    const Val wanted = inNextWindow(addressOf(address) & -(lines * kCacheLineBytes), kCacheLineBytes, kPageBytes);
    const Val first = advance(end, min(wanted - addressOf(end), 0), Kind::I8);
    for (int line = 0; line < lines; ++line) prefetch(advance(first, line * kPageBytes, Kind::I8), false);
  });
}

void Stream::start(Val begin) const {
  constexpr int64_t kStep = 4 * kCacheLineBytes;
  Code& code = begin.code();
  const Val first = addressOf(begin);
  code.when(
      pages > 1,
      [&] {
        code.loop((first & -kWindowBytes) - kWindowBytes, first, kStep, [&](Val place) {
          const Val wanted = inNextWindow(place, kStep, kPageBytes);
          fetch(begin, wanted, kStep, (wanted >= first) & (wanted < addressOf(end)));
        });
      },
      [&] {
        code.loop(0, kSingleStreamLead, kCacheLineBytes, [&](Val at) { prefetchOnce(advance(begin, at, Kind::I8)); });
      });
}

Val itemAhead(Val current) { return inNextWindow(current, 1, kItemsAhead / kStreams); }

}  // namespace vmx::compiler
