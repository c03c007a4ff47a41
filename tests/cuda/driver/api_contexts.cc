// Devices, contexts, streams and events.

#include <chrono>
#include <cstdio>

#include "tests/cuda/driver/api.h"
#include "tests/cuda/driver/device.h"

using namespace standin;

namespace {

constexpr Handle kFirstContext = 0xc000;

void checkOrdinal(const Device& device, int64_t ordinal) {
  if (ordinal < 0 || ordinal >= device.setting("device_count")) {
    throw Failure(Result::InvalidDevice, "there is no device {}", ordinal);
  }
}

}  // namespace

int cuInit(unsigned) {
  return Device::get().call(__func__, Needs::Nothing, [](Device& device) {
    if (device.setting("device_count") == 0) throw Failure(Result::NoDevice, "there is no device");
    device.isInitialised = true;
  });
}

int cuDriverGetVersion(int* version) {
  return Device::get().call(__func__, Needs::Nothing,
                            [&](Device& device) { *version = device.setting("driver_version"); });
}

int cuGetErrorName(int result, const char** text) {
  static constexpr std::array<std::pair<Result, const char*>, 18> kNames = {{
      {Result::DeviceUnavailable, "CUDA_ERROR_DEVICE_UNAVAILABLE"},
      {Result::CaptureUnsupported, "CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED"},
      {Result::Success, "CUDA_SUCCESS"},
      {Result::InvalidValue, "CUDA_ERROR_INVALID_VALUE"},
      {Result::OutOfMemory, "CUDA_ERROR_OUT_OF_MEMORY"},
      {Result::NotInitialized, "CUDA_ERROR_NOT_INITIALIZED"},
      {Result::NoDevice, "CUDA_ERROR_NO_DEVICE"},
      {Result::InvalidDevice, "CUDA_ERROR_INVALID_DEVICE"},
      {Result::InvalidContext, "CUDA_ERROR_INVALID_CONTEXT"},
      {Result::InvalidPtx, "CUDA_ERROR_INVALID_PTX"},
      {Result::UnsupportedPtxVersion, "CUDA_ERROR_UNSUPPORTED_PTX_VERSION"},
      {Result::InvalidHandle, "CUDA_ERROR_INVALID_HANDLE"},
      {Result::NotFound, "CUDA_ERROR_NOT_FOUND"},
      {Result::NotReady, "CUDA_ERROR_NOT_READY"},
      {Result::IllegalAddress, "CUDA_ERROR_ILLEGAL_ADDRESS"},
      {Result::LaunchTimeout, "CUDA_ERROR_LAUNCH_TIMEOUT"},
      {Result::MisalignedAddress, "CUDA_ERROR_MISALIGNED_ADDRESS"},
      {Result::LaunchFailed, "CUDA_ERROR_LAUNCH_FAILED"},
  }};
  *text = nullptr;
  for (const auto& [known, name] : kNames) {
    if (static_cast<int>(known) == result) *text = name;
  }
  return static_cast<int>(*text != nullptr ? Result::Success : Result::InvalidValue);
}

/// The last report says more than a fixed text would.
int cuGetErrorString(int result, const char** text) {
  const int outcome = cuGetErrorName(result, text);
  thread_local std::string report;
  const std::scoped_lock lock(Device::get().mutex);
  report = Device::get().report;
  if (outcome == 0 && !report.empty()) *text = report.c_str();
  return outcome;
}

int cuDeviceGetCount(int* count) {
  return Device::get().call(__func__, Needs::Init, [&](Device& device) { *count = device.setting("device_count"); });
}

int cuDeviceGet(int* handle, int ordinal) {
  return Device::get().call(__func__, Needs::Init, [&](Device& device) {
    checkOrdinal(device, ordinal);
    *handle = ordinal;
  });
}

int cuDeviceGetName(char* name, int size, int ordinal) {
  return Device::get().call(__func__, Needs::Init, [&](Device& device) {
    checkOrdinal(device, ordinal);
    std::snprintf(name, size, "stand-in");
  });
}

int cuDeviceGetAttribute(int* value, int attribute, int ordinal) {
  return Device::get().call(__func__, Needs::Init, [&](Device& device) {
    checkOrdinal(device, ordinal);
    const std::map<int, const char*> names = {{16, "processors"}, {20, "compute_mode"}, {75, "major"}, {76, "minor"}};
    if (!names.contains(attribute)) throw Failure(Result::InvalidValue, "unknown attribute {}", attribute);
    *value = device.setting(names.at(attribute));
  });
}

int cuDevicePrimaryCtxRetain(CuHandle* context, int ordinal) {
  return Device::get().call(__func__, Needs::Init, [&](Device& device) {
    checkOrdinal(device, ordinal);
    if (device.setting("compute_mode") != 0) throw Failure(Result::DeviceUnavailable, "another process has the device");
    *context = kFirstContext + ordinal;
  });
}

int cuCtxPushCurrent_v2(CuHandle context) {
  return Device::get().call(__func__, Needs::Init, [&](Device& device) {
    checkOrdinal(device, static_cast<int64_t>(context - kFirstContext));
    Device::contexts().push_back(context);
  });
}

int cuCtxPopCurrent_v2(CuHandle* context) {
  return Device::get().call(__func__, Needs::Init, [&](Device&) {
    if (Device::contexts().empty()) throw Failure(Result::InvalidContext, "no context is current");
    if (context != nullptr) *context = Device::contexts().back();
    Device::contexts().pop_back();
  });
}

int cuCtxSynchronize() {
  return Device::get().call(__func__, Needs::Context, [](Device& device) { device.streams.awaitAll(); });
}

int cuStreamCreate(CuHandle* stream, unsigned flags) {
  return Device::get().call(__func__, Needs::Context,
                            [&](Device& device) { *stream = device.streams.create(flags == 0); });
}

int cuStreamDestroy_v2(CuHandle stream) {
  return Device::get().call(__func__, Needs::Context, [&](Device& device) { device.streams.destroy(stream); });
}

int cuStreamGetId(CuHandle stream, uint64_t* id) {
  return Device::get().call(__func__, Needs::Context, [&](Device& device) { *id = device.streams.numberOf(stream); });
}

int cuStreamSynchronize(CuHandle stream) {
  return Device::get().call(__func__, Needs::Context, [&](Device& device) { device.streams.awaitEnd(stream); });
}

int cuStreamWaitEvent(CuHandle stream, CuHandle event, unsigned) {
  return Device::get().call(__func__, Needs::Context,
                            [&](Device& device) { device.streams.follow(stream, device.events[event]->mark); });
}

int cuStreamBeginCapture_v2(CuHandle stream, int) {
  return Device::get().call(__func__, Needs::Context, [&](Device& device) { device.streams.beginCapture(stream); });
}

int cuStreamEndCapture(CuHandle stream, CuHandle* graph) {
  return Device::get().call(__func__, Needs::Context, [&](Device& device) {
    *graph = device.graphs.add(std::make_shared<Graph>(Graph{.captured = device.streams.endCapture(stream)}));
  });
}

int cuStreamIsCapturing(CuHandle stream, int* status) {
  return Device::get().call(__func__, Needs::Context,
                            [&](Device& device) { *status = device.streams.isCapturing(stream) ? 1 : 0; });
}

int cuThreadExchangeStreamCaptureMode(int* mode) {
  return Device::get().call(__func__, Needs::Init, [&](Device&) { std::swap(*mode, Streams::captureMode()); });
}

int cuEventCreate(CuHandle* event, unsigned flags) {
  constexpr unsigned kDisableTiming = 2;
  return Device::get().call(__func__, Needs::Context, [&](Device& device) {
    *event = device.events.add(std::make_shared<Event>(Event{.isTimed = (flags & kDisableTiming) == 0}));
  });
}

int cuEventDestroy_v2(CuHandle event) {
  return Device::get().call(__func__, Needs::Context, [&](Device& device) { device.events.remove(event); });
}

int cuEventRecord(CuHandle event, CuHandle stream) {
  return Device::get().call(__func__, Needs::Context, [&](Device& device) {
    device.events[event]->mark = device.streams.record(stream, [recorded = std::weak_ptr(device.events[event])] {
      const auto now = std::chrono::steady_clock::now().time_since_epoch();
      if (const auto alive = recorded.lock())
        alive->milliseconds = std::chrono::duration<double, std::milli>(now).count();
    });
  });
}

int cuEventQuery(CuHandle event) {
  return Device::get().call(__func__, Needs::Context, [&](Device& device) {
    device.streams.refuseInStrictCapture();
    if (!device.events[event]->mark.isReached()) throw Failure(Result::NotReady, "the event has not happened");
    device.streams.await(device.events[event]->mark);
  });
}

int cuEventSynchronize(CuHandle event) {
  return Device::get().call(__func__, Needs::Context, [&](Device& device) {
    device.streams.refuseInStrictCapture();
    device.streams.await(device.events[event]->mark);
  });
}

int cuEventElapsedTime(float* milliseconds, CuHandle start, CuHandle end) {
  return Device::get().call(__func__, Needs::Context, [&](Device& device) {
    for (const Handle handle : {start, end}) {
      const Event& event = *device.events[handle];
      if (!event.isTimed || !event.mark.stream) throw Failure(Result::InvalidHandle, "the event has no time");
      if (!event.mark.isReached()) throw Failure(Result::NotReady, "the event has not happened");
    }
    *milliseconds = static_cast<float>(device.events[end]->milliseconds - device.events[start]->milliseconds);
  });
}
