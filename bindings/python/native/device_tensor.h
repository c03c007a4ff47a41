#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <memory>

#include "bindings/c/vmx.hpp"

namespace vmx::python {

namespace nb = nanobind;

/// A CUstream as DLPack numbers it, where the default stream is 1 and not 0.
using StreamNumber = uintptr_t;
inline constexpr StreamNumber kDefaultStream = 1;

/// An output that stayed on its CUDA device.
class DeviceTensor {
 public:
  explicit DeviceTensor(Tensor tensor) : tensor_(std::make_shared<const Tensor>(std::move(tensor))) {}

  const DLTensor& get() const { return tensor_->get(); }
  /// A cache, whose memory later runs go on using.
  bool isShared() const { return get().strides != nullptr; }
  nb::object toNumpy() const;
  /// With `isVersioned`, in the form of DLPack 1.0, which has `flags`.
  nb::object toCapsule(bool isVersioned, uint64_t flags) const;

 private:
  std::shared_ptr<const Tensor> tensor_;
};

void bindDeviceTensor(nb::module_& module);

}  // namespace vmx::python
