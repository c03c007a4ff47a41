#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <array>
#include <string>
#include <vector>

#include "bindings/c/vmx.hpp"
#include "bindings/python/native/device_tensor.h"

// Tensors to and from NumPy. All of it needs the GIL.

namespace vmx::python {

namespace nb = nanobind;

void importNumpy();

/// The attribute in which an OrtValue has what it holds.
inline constexpr const char* kHeldData = "_held";

[[noreturn]] void refuse(const vmx_tensor_info& input, const std::string& what);

/// A Python value as the input of a run: a NumPy array, any DLPack tensor, a number or nested lists of numbers. It
/// keeps the elements alive, and its own copy of the shape, which another thread could change during the run.
class Input {
 public:
  /// A tensor on a CUDA device is made ready for `stream`. In a sequence, NumPy converts whatever is no array.
  Input(nb::handle value, const vmx_tensor_info& declared, StreamNumber stream = kDefaultStream,
        bool isInSequence = false);
  /// For a dry run.
  struct ShapeOnly {};
  Input(const nb::tuple& shape, const vmx_tensor_info& declared, ShapeOnly);

  /// Valid until this object moves.
  DLTensor get();

 private:
  void take(nb::handle value, const vmx_tensor_info& declared, StreamNumber stream, bool isInSequence);
  void takeStrings(nb::handle value, const vmx_tensor_info& declared);
  void takeNumpy(nb::object array, const vmx_tensor_info& declared);
  void takeDlpack(nb::handle value, const vmx_tensor_info& declared, StreamNumber stream);
  void setRank(size_t rank, const vmx_tensor_info& declared);

  nb::object array_;
  std::vector<std::string> texts_;
  std::vector<vmx_string> strings_;
  nb::ndarray<nb::ro> foreign_;
  const DeviceTensor* ours_ = nullptr;  // which `array_` keeps alive
  DLTensor tensor_ = {.device = {kDLCPU, 0}};
  std::array<int64_t, VMX_MAX_RANK> shape_;
  std::array<int64_t, VMX_MAX_RANK> strides_;
};

nb::object numpyDtype(DLDataType dtype);

/// An array that owns the tensor's memory, or one of objects for strings.
nb::object toNumpy(Tensor tensor);

/// An array of its own with the elements of a row-major tensor, or with zeros.
nb::object copyToNumpy(const DLTensor& tensor, bool withElements);
void* elementsOf(nb::handle array);
/// Copies back an array that copyToNumpy made from `tensor`.
void copyFromNumpy(nb::handle array, const DLTensor& tensor);

}  // namespace vmx::python
