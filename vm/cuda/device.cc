#include "vm/cuda/device.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <map>
#include <mutex>

#include "format/blocked_signals.h"
#include "format/error.h"
#include "format/file.h"
#include "vm/lazy.h"
#include "vm/log.h"

namespace vmx::cuda {
namespace {

constexpr int kOldestCapability = 8;

int attributeOf(int device, int attribute) {
  int value = 0;
  driver().getAttribute(&value, attribute, device);
  return value;
}

template <typename Handle>
void destroy(ContextHandle context, const DriverFunction<Handle>& function, Handle handle, bool waits) noexcept {
  // This fails where the process is ending and the driver has gone first.
  if (const int result = driver().pushContext.call(context)) return logDriverFailure(function.symbol, result);
  if (waits) driver().awaitContext.orLog();
  function.orLog(handle);
  driver().popContext.orLog(&context);
}

Device openDevice(int ordinal) {
  const int count = countDevices();
  if (ordinal < 0 || ordinal >= count) {
    throw UserError(ErrorKind::Unsupported, "there is no CUDA device {}: the driver sees {}", ordinal,
                    count == 0 ? "none" : fmt::format("{}, numbered from 0", count));
  }
  int device = 0;
  driver().getDevice(&device, ordinal);
  std::array<char, 256> name = {};
  driver().getDeviceName(name.data(), name.size() - 1, device);
  const int major = attributeOf(device, kComputeCapabilityMajor);
  const int minor = attributeOf(device, kComputeCapabilityMinor);
  if (major < kOldestCapability) {
    throw UserError(ErrorKind::Unsupported,
                    "CUDA device {} ({}) has compute capability {}.{}, but VMX needs 8.0 or newer", ordinal,
                    name.data(), major, minor);
  }
  log(LogLevel::Info, "CUDA device {} is {} (sm_{}{})", ordinal, name.data(), major, minor);
  Device opened = {ordinal, attributeOf(device, kMultiprocessorCount), major * 10 + minor};
  try {
    driver().retainContext(&opened.context, device);
  } catch (const UserError& error) {
    throw UserError(error.kind() == ErrorKind::OutOfMemory ? error.kind() : ErrorKind::Unsupported,
                    "CUDA device {} ({}) is busy or full: {}", ordinal, name.data(), error.what());
  }
  return opened;
}

}  // namespace

int countDevices() {
  const int result = driver().init.call(0);
  if (result == kNoDevice) return 0;
  try {
    if (result != 0) failDriver(driver().init.symbol, result);
  } catch (const UserError& error) {
    throw UserError(ErrorKind::Unsupported, "the CUDA driver does not start: {}", error.what());
  }
  int count = 0;
  driver().countDevices(&count);
  return count;
}

bool hasUsableDevice() {
  auto ask = []() -> char {
    try {
      for (int ordinal = 0, count = countDevices(); ordinal < count; ++ordinal) {
        int device = 0;
        driver().getDevice(&device, ordinal);
        if (attributeOf(device, kComputeCapabilityMajor) >= kOldestCapability &&
            attributeOf(device, kComputeMode) != kProhibitedMode) {
          return 1;
        }
      }
    } catch (const UserError&) {  // NOLINT(bugprone-empty-catch): a driver that fails has no usable device
    }
    return 0;
  };
  try {
    // Until it has started, the driver refuses every such call.
    if (int count = 0; driver().countDevices.call(&count) == 0) return ask() != 0;
  } catch (const UserError&) {
    return false;
  }
  std::array<int, 2> ends = {};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return false;
  const Descriptor reading(ends[0]);
  Descriptor writing(ends[1]);
  const BlockedSignals blocked;
  const pid_t child = fork();
  if (child == 0) {
    const char answer = ask();
    _exit(write(writing.number(), &answer, 1) == 1 ? 0 : 1);
  }
  writing.close();
  char answer = 0;
  if (child < 0 || read(reading.number(), &answer, 1) != 1) answer = 0;
  if (child > 0) waitpid(child, nullptr, 0);
  return answer != 0;
}

Device Device::open(int ordinal) {
  static constinit std::mutex mutex;
  static constinit Lazy<std::map<int, Device>> opened;
  {
    const ForkSafeLock lock(mutex);
    if (opened.get().contains(ordinal)) return opened.get().at(ordinal);
  }
  // Not under the lock, since it logs. Threads that race here get the same primary context.
  const Device device = openDevice(ordinal);
  const ForkSafeLock lock(mutex);
  return opened.get().try_emplace(ordinal, device).first->second;
}

void Destroy::operator()(std::byte* deviceMemory) const noexcept {
  destroy(context, driver().release, addressOf(deviceMemory), true);
}

void Destroy::operator()(void* pinnedMemory) const noexcept {
  destroy(context, driver().releasePinned, pinnedMemory, true);
}

void Destroy::operator()(ModuleHandle module) const noexcept { destroy(context, driver().unloadModule, module, true); }

void Destroy::operator()(StreamHandle stream) const noexcept {
  destroy(context, driver().destroyStream, stream, false);
}

void Destroy::operator()(EventHandle event) const noexcept { destroy(context, driver().destroyEvent, event, false); }

void Destroy::operator()(GraphHandle graph) const noexcept { destroy(context, driver().destroyGraph, graph, false); }

void Destroy::operator()(ExecutableHandle executable) const noexcept {
  destroy(context, driver().destroyExecutable, executable, false);
}

}  // namespace vmx::cuda
