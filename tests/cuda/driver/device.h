#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "tests/cuda/driver/failure.h"
#include "tests/cuda/driver/kernel.h"
#include "tests/cuda/driver/standin.h"
#include "tests/cuda/driver/streams.h"

namespace standin {

using Handle = uintptr_t;

/// Handles are never given twice, so a stale one is always caught.
template <typename T>
class Handles {
 public:
  Handle add(std::shared_ptr<T> object) {
    objects_[next_ += 16] = std::move(object);
    return next_;
  }
  const std::shared_ptr<T>& operator[](Handle handle) const {
    const auto found = objects_.find(handle);
    if (found == objects_.end()) throw Failure(Result::InvalidHandle, "{:#x} is not a live handle", handle);
    return found->second;
  }
  void remove(Handle handle) {
    (*this)[handle];
    objects_.erase(handle);
  }
  const std::map<Handle, std::shared_ptr<T>>& all() const { return objects_; }

 private:
  std::map<Handle, std::shared_ptr<T>> objects_;
  Handle next_ = reinterpret_cast<Handle>(this) << 12;
};

struct Event {
  Stream::Mark mark;
  bool isTimed = true;
  double milliseconds = 0;
};

struct Graph {
  struct Node {
    Handle handle;
    Handle function;
    Launch launch;
    std::vector<Handle> dependencies;
  };
  std::vector<Node> nodes;
};

struct Function {
  std::weak_ptr<Module> module;
  Kernel* kernel;
};

/// What must hold before a call.
enum class Needs : uint8_t { Nothing, Init, Context };

/// All state of the library. Every device number names this one device.
class Device {
 public:
  static Device& get();

  /// Runs the body of an exported function under the lock, and gives what it throws as a result.
  int call(const char* name, Needs needs, const std::function<void(Device&)>& body);

  int64_t setting(const std::string& name) const { return settings.at(name); }
  void reset();
  /// The current contexts of this thread, innermost last.
  static std::vector<Handle>& contexts();

  const std::shared_ptr<Stream>& stream(Handle handle) const;
  /// What `work` throws ruins the context.
  void enqueue(Handle stream, std::function<void()> work);
  void finishAll();
  /// Throws if its module has been unloaded.
  Kernel& kernelOf(Handle function) const;
  void runKernel(const Launch& launch);
  bool isPinned(const void* address, size_t size) const;

  struct PlannedFailure {
    std::string name;
    int64_t successes = 0;
    int result = 0;
  };

  std::mutex mutex;
  bool isInitialised = false;
  std::map<std::string, int64_t> settings;
  std::map<std::string, int64_t, std::less<>> counters;
  std::optional<PlannedFailure> plannedFailure;
  std::string report;

  Memory memory;
  std::map<const uint8_t*, size_t> pinned;
  Handles<Module> modules;
  Handles<Function> functions;
  Handles<Stream> streams;
  Handles<Event> events;
  Handles<Graph> graphs;
  Handles<Graph> graphExecs;

 private:
  Device() { reset(); }

  std::shared_ptr<Stream> defaultStream_ = std::make_shared<Stream>(true);
  Result ruinedBy_ = Result::Success;
  bool traces_ = false;
};

}  // namespace standin
