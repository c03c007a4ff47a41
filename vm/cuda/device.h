#pragma once

#include <cstddef>
#include <memory>
#include <type_traits>

#include "vm/cuda/driver.h"

namespace vmx::cuda {

/// Throws UserError if there is no driver that works.
int countDevices();

/// Whether any device runs VMX's kernels. A child process finds out, since a driver that has started cannot be used in
/// children that are forked later.
bool hasUsableDevice();

/// A GPU and its primary context, which every other user of CUDA in the process shares. The context is never released.
struct Device {
  /// Throws UserError unless there is such a device and it runs VMX's kernels.
  static Device open(int ordinal);

  int ordinal = 0;
  int multiprocessors = 0;
  int capability = 0;  // 90 for sm_90
  ContextHandle context = nullptr;
};

/// Makes a context the thread's current one for a while. Driver calls need that, unless their class says otherwise.
/// Meanwhile the thread may allocate even if some stream is being captured.
class Current {
 public:
  explicit Current(const Device& device) {
    driver().pushContext(device.context);
    driver().swapCaptureMode.orLog(&captureMode_);
  }
  Current(const Current&) = delete;
  Current& operator=(const Current&) = delete;
  ~Current() {
    driver().swapCaptureMode.orLog(&captureMode_);
    ContextHandle popped = nullptr;
    driver().popContext.orLog(&popped);
  }

 private:
  int captureMode_ = kRelaxedCapture;
};

/// Destroys a driver's object, from any thread.
struct Destroy {
  // These three first wait for the whole device, whose queued work may still use them.
  void operator()(std::byte* deviceMemory) const noexcept;
  void operator()(void* pinnedMemory) const noexcept;
  void operator()(ModuleHandle module) const noexcept;
  void operator()(StreamHandle stream) const noexcept;
  void operator()(EventHandle event) const noexcept;
  void operator()(GraphHandle graph) const noexcept;
  void operator()(ExecutableHandle executable) const noexcept;

  ContextHandle context = nullptr;
};

template <typename Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroy>;

/// Calls a function whose first parameter receives a new object.
template <typename Handle, typename... Parameters>
Owned<Handle> create(const Device& device, const DriverFunction<Handle*, Parameters...>& function,
                     std::type_identity_t<Parameters>... arguments) {
  Handle handle = nullptr;
  function(&handle, arguments...);
  return Owned<Handle>(handle, {device.context});
}

inline Address addressOf(const void* data) { return reinterpret_cast<Address>(data); }

}  // namespace vmx::cuda
