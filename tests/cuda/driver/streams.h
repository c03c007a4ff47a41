#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>

namespace standin {

/// Work that runs only when something waits for it, so that a missing synchronisation shows.
class Stream {
 public:
  /// The work that a stream had been given at some moment.
  struct Mark {
    std::shared_ptr<Stream> stream;
    uint64_t count = 0;

    void await() const {
      if (stream) stream->runUpTo(count);
    }
    bool isReached() const { return !stream || stream->started_ >= count; }
  };

  /// A blocking stream takes turns with the default one.
  explicit Stream(bool isBlocking) : isBlocking_(isBlocking) {}

  bool isBlocking() const { return isBlocking_; }
  void add(std::function<void()> work) { pending_.push_back(std::move(work)); }
  static Mark endOf(const std::shared_ptr<Stream>& stream) {
    return {stream, stream->started_ + stream->pending_.size()};
  }
  void discard() {
    started_ += pending_.size();
    pending_.clear();
  }

 private:
  void runUpTo(uint64_t count) {
    while (started_ < count) {
      const std::function<void()> work = std::move(pending_.front());
      pending_.pop_front();
      ++started_;
      work();
    }
  }

  bool isBlocking_;
  std::deque<std::function<void()>> pending_;
  uint64_t started_ = 0;
};

}  // namespace standin
