#include "tests/cuda/driver/device.h"

#include <algorithm>
#include <cctype>
#include <cstdio>

namespace standin {

Device& Device::get() {
  // Never destroyed: its users' destructors may run after this library's.
  static Device& device = *new Device();
  return device;
}

std::vector<Handle>& Device::contexts() {
  static auto& stacks = *new std::map<pthread_t, std::vector<Handle>>();
  return stacks[pthread_self()];
}

void Device::reset() {
  settings = {{"driver_version", 12040},
              {"device_count", 1},
              {"major", 8},
              {"minor", 0},
              {"processors", 108},
              {"memory", int64_t{16} << 30},
              {"declines_gemms", 0},
              {"branch_limit", 200'000'000},
              {"compute_mode", 0},
              {"takes_machine_code", 0},
              {"seed", 0}};
  for (auto& [name, value] : settings) {
    std::string variable = "STANDIN_" + name;
    for (char& c : variable) c = static_cast<char>(std::toupper(c));
    if (const char* text = std::getenv(variable.c_str())) value = std::strtoll(text, nullptr, 10);
  }
  plannedFailure.reset();
  chance.seed(setting("seed"));
  loadingThreads.clear();

  traces_ = std::getenv("STANDIN_TRACE") != nullptr;
  counters.clear();
  report.clear();
  ruinedBy_ = Result::Success;
  streams.discardAll();
}

int Device::call(const char* name, Needs needs, const std::function<void(Device&)>& body) {
  const std::scoped_lock lock(mutex);
  ++counters[name];
  if (traces_) fmt::print(stderr, "stand-in driver: {}\n", name);
  if (plannedFailure && (plannedFailure->name == name || plannedFailure->name == "*") &&
      plannedFailure->successes-- == 0) {
    return std::exchange(plannedFailure, std::nullopt)->result;
  }
  if (needs == Needs::Context && ruinedBy_ != Result::Success) return static_cast<int>(ruinedBy_);
  try {
    if (needs != Needs::Nothing && !isInitialised) throw Failure(Result::NotInitialized, "cuInit has not been called");
    if (needs == Needs::Context && contexts().empty()) throw Failure(Result::InvalidContext, "no context is current");
    body(*this);
    return 0;
  } catch (const Failure& failure) {
    if (failure.result() != Result::NotReady && failure.result() != Result::NoBinaryForGpu) {
      report = fmt::format("{}: {}", name, failure.what());
      fmt::print(stderr, "stand-in driver: {}\n", report);
    }
    return static_cast<int>(failure.result());
  }
}

void Device::enqueue(Handle stream, std::function<void()> work) {
  streams.enqueue(stream, [this, work = std::move(work)] {
    try {
      work();
    } catch (const Failure& failure) {
      ruinedBy_ = failure.result();
      throw;
    }
  });
}

Kernel& Device::kernelOf(Handle function) const {
  if (functions[function]->module.expired()) throw Failure(Result::InvalidHandle, "the module has been unloaded");
  return *functions[function]->kernel;
}

void Device::runKernel(const Launch& launch) {
  const Statistics statistics = run(launch, memory, chance, setting("branch_limit"));
  if (traces_) {
    fmt::print(stderr, "stand-in driver: ran {} on {} x {} threads: {} instructions, {} mma, {} bank conflicts\n",
               launch.kernel->name, launch.blocks, launch.threads, statistics.instructions, statistics.matrixProducts,
               statistics.bankConflicts);
  }
  ++counters["kernels"];
  counters["matrix_products"] += statistics.matrixProducts;
  counters["most_blocks"] = std::max<int64_t>(counters["most_blocks"], launch.blocks);
}

bool Device::isPinned(const void* address, size_t size) const {
  const auto* start = static_cast<const uint8_t*>(address);
  auto found = pinned.upper_bound(start);
  if (found == pinned.begin()) return false;
  --found;
  const size_t offset = reinterpret_cast<uintptr_t>(start) - reinterpret_cast<uintptr_t>(found->first);
  if (offset >= found->second) return false;
  if (size > found->second - offset) throw Failure(Result::InvalidValue, "out of bounds of pinned memory");
  return true;
}

}  // namespace standin

using standin::Device;

int64_t standinCounter(const char* name) {
  Device& device = Device::get();
  const std::scoped_lock lock(device.mutex);
  const std::map<std::string_view, size_t> live = {
      {"live_allocations", device.memory.liveAllocations()}, {"live_bytes", device.memory.bytesInUse()},
      {"live_host_allocations", device.pinned.size()},       {"live_modules", device.modules.all().size()},
      {"live_streams", device.streams.liveCount()},          {"loading_threads", device.loadingThreads.size()},
      {"live_events", device.events.all().size()},           {"live_graphs", device.graphs.all().size()},
      {"live_graph_execs", device.graphExecs.all().size()}};
  return live.contains(name) ? static_cast<int64_t>(live.at(name)) : device.counters[name];
}

void standinSet(const char* name, int64_t value) {
  const std::scoped_lock lock(Device::get().mutex);
  Device::get().settings.at(name) = value;
  Device::get().chance.seed(Device::get().setting("seed"));
}

void standinFailCall(const char* name, int64_t successes, int result) {
  const std::scoped_lock lock(Device::get().mutex);
  Device::get().plannedFailure = {name, successes, result};
}

const char* standinLastReport() { return Device::get().report.c_str(); }

void standinReset() {
  const std::scoped_lock lock(Device::get().mutex);
  Device::get().reset();
}
