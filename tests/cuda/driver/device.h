#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "tests/cuda/driver/failure.h"
#include "tests/cuda/driver/kernel.h"
#include "tests/cuda/driver/standin.h"
#include "tests/cuda/driver/streams.h"

namespace standin {

struct Event {
  Streams::Mark mark;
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
  std::vector<Work> captured;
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

  /// What `work` throws ruins the context.
  void enqueue(Handle stream, std::function<void()> work);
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
  std::set<int> loadingThreads;
  std::mt19937_64 chance;
  Streams streams{memory.timeline(), chance};
  Handles<Event> events;
  Handles<Graph> graphs;
  Handles<Graph> graphExecs;

 private:
  Device() { reset(); }

  Result ruinedBy_ = Result::Success;
  bool traces_ = false;
};

}  // namespace standin
