#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

// Races in global memory, by vector clocks. An actor is one block of a launch, or one copy. Two accesses to a byte race
// unless both read, or one actor makes both, or streams and events order them. Within a launch, an atomic races only
// with a plain write.
namespace standin {

enum class Access : uint8_t {
  Read,
  Write,
  Atomic,
  CopyStart,  // of a cp.async: until its CopyEnd, every access to the bytes is at fault
  CopyEnd,
};

/// For each stream by its number, how many pieces of its work are known to have ended.
using Clock = std::vector<uint32_t>;
void join(Clock& clock, const Clock& other);

/// Numbers the actors as they run, and tells which precede the present one. 0 is none.
class Timeline {
 public:
  /// For a piece of a stream's work, which its `clock` already counts.
  void beginWork(uint32_t stream, const Clock& clock);
  /// Within that work, behind all that it has done so far.
  void beginLaunch();
  void beginBlock() { ++actor_; }

  uint32_t actor() const { return actor_; }
  bool isOfThisLaunch(uint32_t actor) const { return actor >= launch_; }
  bool precedes(uint32_t actor) const { return actor < horizon_ || actor == actor_ || isOrderedByStreams(actor); }

 private:
  struct Work {
    uint32_t firstActor;
    uint32_t stream;
    uint32_t number;
  };

  bool isOrderedByStreams(uint32_t actor) const;
  bool covers(uint32_t stream, uint32_t number) const { return stream < clock_.size() && number <= clock_[stream]; }

  std::vector<Work> works_;
  Clock clock_;
  Clock started_;
  bool followsAll_ = true;
  uint32_t actor_ = 0;
  uint32_t launch_ = 1;
  /// All actors below it precede the present one.
  uint32_t horizon_ = 1;
};

/// Who has last used each byte of an allocation.
class History {
 public:
  /// Throws at a race.
  void note(uint64_t offset, uint64_t size, Access access, const Timeline& timeline);

 private:
  static constexpr uint32_t kPageBytes = 4096;

  struct Cell {
    uint32_t writer : 31 = 0;
    uint32_t isAtomic : 1 = 0;
    /// A reader stays until one that follows it takes its place. Of three that are unordered, one is forgotten.
    std::array<uint32_t, 2> readers = {};
  };
  /// It has a cell for each 2^shift bytes, the narrowest access so far.
  struct Page {
    uint32_t shift = 4;
    std::vector<Cell> cells = std::vector<Cell>(kPageBytes >> 4);
  };

  static void noteIn(Page& page, uint32_t offset, uint32_t size, Access access, const Timeline& timeline);

  std::vector<std::unique_ptr<Page>> pages_;
};

}  // namespace standin
