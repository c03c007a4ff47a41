#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <random>

#include "tests/cuda/driver/handles.h"
#include "tests/cuda/driver/races.h"

namespace standin {

using Work = std::function<void()>;

/// The streams of the device. Their work runs only when the host waits, so that a missing synchronisation shows. Then
/// the other streams first go on by chance.
class Streams {
  struct Stream;

 public:
  /// The work that a stream had been given at some moment.
  struct Mark {
    std::shared_ptr<Stream> stream;
    Clock clock;

    bool isReached() const;
  };

  Streams(Timeline& timeline, std::mt19937_64& chance);

  /// A blocking stream takes turns with the default one.
  Handle create(bool isBlocking);
  /// Its work goes on.
  void destroy(Handle handle);
  size_t liveCount() const { return handles_.all().size(); }
  uint32_t numberOf(Handle handle);

  void enqueue(Handle handle, Work work);
  Mark record(Handle handle, Work work);
  void follow(Handle handle, const Mark& mark);
  // These are the host's.
  void await(const Mark& mark);
  void awaitEnd(Handle handle) {
    await(record(handle, [] {}));
  }
  void awaitAll();
  void discardAll();

  /// Until the end of a capture, `enqueue` only collects the stream's work, and whatever else is asked of it fails.
  void beginCapture(Handle handle);
  std::vector<Work> endCapture(Handle handle);
  bool isCapturing(Handle handle);
  void refuseInCapture(Handle handle);
  /// For the calls that no thread may make during a capture, unless it has relaxed its mode.
  void refuseInStrictCapture();
  static int& captureMode();

 private:
  struct Stream {
    uint32_t number = 0;
    bool isBlocking = false;
    bool isDestroyed = false;
    std::deque<Work> pending;
    uint32_t started = 0;
    Clock clock;
    std::optional<std::vector<Work>> captured;
    bool hasSpoiltCapture = false;

    void runUpTo(uint32_t count);
    void refuseInCapture();
  };

  std::shared_ptr<Stream> add(bool isBlocking);
  std::shared_ptr<Stream> streamOf(Handle handle);
  void append(const std::shared_ptr<Stream>& stream, std::vector<Mark> earlier, Work work);
  void stir();

  Timeline& timeline_;
  std::mt19937_64& chance_;
  uint32_t count_ = 0;
  std::vector<std::shared_ptr<Stream>> all_;
  std::shared_ptr<Stream> default_;
  std::map<int, std::shared_ptr<Stream>> ofThreads_;
  Handles<Stream> handles_;
  Clock host_;
};

}  // namespace standin
