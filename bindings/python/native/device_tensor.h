#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <memory>
#include <optional>

#include "bindings/c/vmx.hpp"

namespace vmx::python {

namespace nb = nanobind;

/// A CUstream as DLPack numbers it, where the default stream is 1 and not 0.
using StreamNumber = uintptr_t;
inline constexpr StreamNumber kDefaultStream = 1;

/// An output that stayed on its CUDA device.
class DeviceTensor {
 public:
  /// `writer` is the stream that may still be computing it.
  DeviceTensor(Tensor tensor, std::optional<StreamNumber> writer)
      : tensor_(std::make_shared<const Tensor>(std::move(tensor))), writer_(writer) {}

  const DLTensor& get() const { return tensor_->get(); }
  /// Makes the stream's later work wait for the elements.
  void prepareFor(StreamNumber reader) const;
  nb::object toNumpy() const;
  nb::object toCapsule() const;

 private:
  std::shared_ptr<const Tensor> tensor_;
  std::optional<StreamNumber> writer_;
};

void bindDeviceTensor(nb::module_& module);

}  // namespace vmx::python
