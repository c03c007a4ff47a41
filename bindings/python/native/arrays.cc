#include "bindings/python/native/arrays.h"

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <nanobind/stl/vector.h>
#include <numpy/arrayobject.h>

#include <algorithm>
#include <string>

#include "bindings/python/native/errors.h"

namespace vmx::python {
namespace {

constexpr uint8_t kBoolCode = dtypeOf<bool>().code;

PyArrayObject* asArray(nb::handle array) { return reinterpret_cast<PyArrayObject*>(array.ptr()); }

nb::object checked(void* object) {
  if (object == nullptr) nb::raise_python_error();
  return nb::steal(static_cast<PyObject*>(object));
}

/// For the NumPy calls that take over the reference to a dtype.
PyArray_Descr* giveAway(nb::object dtype) { return reinterpret_cast<PyArray_Descr*>(dtype.release().ptr()); }

/// The name is quoted by repr, which escapes its control characters.
std::string sayOf(const vmx_tensor_info& input, const std::string& what) {
  return std::string("input ") + nb::repr(textOf(input.name)).c_str() + " " + what;
}

bool isString(DLDataType dtype) { return dtype.code == kDLOpaqueHandle; }

std::string nameOfDtype(nb::handle array) { return nb::str(array.attr("dtype").attr("name")).c_str(); }

DLDataType dlpackDtype(nb::handle array) {
  const int type = PyArray_TYPE(asArray(array));
  const auto bits = static_cast<uint8_t>(PyArray_ITEMSIZE(asArray(array)) * 8);
  if (PyTypeNum_ISBOOL(type)) return {kBoolCode, bits, 1};
  if (PyTypeNum_ISSIGNED(type)) return {kDLInt, bits, 1};
  if (PyTypeNum_ISUNSIGNED(type)) return {kDLUInt, bits, 1};
  if (PyTypeNum_ISFLOAT(type) && type != NPY_LONGDOUBLE) return {kDLFloat, bits, 1};
  return vmx_dtype_from_name(nameOfDtype(array).c_str());
}

/// NPY_NOTYPE for the types of ml_dtypes.
int numpyTypeOf(DLDataType dtype) {
  const auto byWidth = [&](std::array<int, 4> types) {
    return dtype.bits < 8 ? int{NPY_NOTYPE} : types[__builtin_ctz(dtype.bits / 8)];
  };
  switch (dtype.code) {
    case kBoolCode: return NPY_BOOL;
    case kDLOpaqueHandle: return NPY_OBJECT;
    case kDLInt: return byWidth({NPY_INT8, NPY_INT16, NPY_INT32, NPY_INT64});
    case kDLUInt: return byWidth({NPY_UINT8, NPY_UINT16, NPY_UINT32, NPY_UINT64});
    case kDLFloat: return byWidth({NPY_NOTYPE, NPY_FLOAT16, NPY_FLOAT32, NPY_FLOAT64});
    default: return NPY_NOTYPE;
  }
}

/// Numbers take the input's type, unless that would drop their fractions and not `convertsAll`.
nb::object arrayOfNumbers(nb::handle value, const vmx_tensor_info& declared, bool convertsAll) {
  nb::object found = checked(PyArray_FromAny(value.ptr(), nullptr, 0, 0, 0, nullptr));
  const int type = PyArray_TYPE(asArray(found));
  const bool takesFractions = declared.dtype.code > kDLUInt && declared.dtype.code != kBoolCode;
  const bool fits =
      convertsAll || PyTypeNum_ISINTEGER(type) || PyTypeNum_ISBOOL(type) || (PyTypeNum_ISFLOAT(type) && takesFractions);
  if (!fits && PyArray_SIZE(asArray(found)) != 0) return found;
  return checked(PyArray_FromAny(value.ptr(), giveAway(numpyDtype(declared.dtype)), 0, 0, 0, nullptr));
}

bool isOnCuda(nb::handle tensor) {
  if (!nb::hasattr(tensor, "__dlpack_device__")) return false;
  const nb::object device = tensor.attr("__dlpack_device__")();
  const auto type = static_cast<int>(nb::int_(device[0]));
  return type == kDLCUDA || type == kDLCUDAManaged;
}

size_t bytesOf(const DLTensor& tensor) { return elementCount(tensor) * ((tensor.dtype.bits + 7) / 8); }

}  // namespace

void refuse(const vmx_tensor_info& input, const std::string& what) {
  throw Error(VMX_INVALID_ARGUMENT, sayOf(input, what));
}

void importNumpy() {
  if (_import_array() < 0) nb::raise_python_error();
}

Input::Input(nb::handle value, const vmx_tensor_info& declared, StreamNumber stream, bool isInSequence) try {
  take(value, declared, stream, isInSequence);
} catch (const nb::python_error& error) {
  const std::string wanted = vmx_dtype_name(declared.dtype);
  raiseRefusal(sayOf(declared, "cannot be read as a tensor of " + wanted + ": " + nb::str(error.value()).c_str()),
               error);
}

Input::Input(const nb::tuple& shape, const vmx_tensor_info& declared, ShapeOnly) {
  std::vector<int64_t> sizes;
  if (!nb::try_cast(shape, sizes)) refuse(declared, "is a tuple, so it must be a shape: integers of 64 bits");
  setRank(sizes.size(), declared);
  std::ranges::copy(sizes, shape_.begin());
  tensor_.dtype = declared.dtype;
}

void Input::take(nb::handle value, const vmx_tensor_info& declared, StreamNumber stream, bool isInSequence) {
  const bool isArray = PyArray_Check(value.ptr());
  if (!isArray && nb::hasattr(value, kHeldData))
    return take(nb::getattr(value, kHeldData), declared, stream, isInSequence);
  if (isString(declared.dtype)) {
    takeStrings(value, declared);
  } else if (isArray) {
    takeNumpy(nb::borrow(value), declared);
  } else if (PyArray_IsScalar(value.ptr(), Generic)) {
    takeNumpy(checked(PyArray_FromScalar(value.ptr(), nullptr)), declared);
  } else if (nb::isinstance<DeviceTensor>(value)) {
    array_ = nb::borrow(value);
    ours_ = nb::inst_ptr<DeviceTensor>(value);
  } else if (nb::hasattr(value, "__dlpack__")) {
    takeDlpack(value, declared, stream);
  } else {
    takeNumpy(arrayOfNumbers(value, declared, isInSequence), declared);
  }
}

// As in ONNX Runtime, an object that is no string counts as its str(), so that a missing category is "nan".
void Input::takeStrings(nb::handle value, const vmx_tensor_info& declared) {
  if (PyArray_Check(value.ptr()) && PyArray_ISNUMBER(asArray(value)))
    refuse(declared, "is " + nameOfDtype(value) + ", but the model takes string");
  const nb::object array =
      checked(PyArray_FromAny(value.ptr(), giveAway(numpyDtype(declared.dtype)), 0, 0, NPY_ARRAY_FORCECAST, nullptr));
  setRank(PyArray_NDIM(asArray(array)), declared);
  std::copy_n(PyArray_DIMS(asArray(array)), tensor_.ndim, shape_.begin());
  for (const nb::handle element : array.attr("ravel")().attr("tolist")()) {
    const nb::bytes text(nb::isinstance<nb::bytes>(element) ? nb::borrow(element)
                                                            : checked(PyUnicode_AsUTF8String(nb::str(element).ptr())));
    texts_.emplace_back(text.c_str(), text.size());
  }
  for (const std::string& text : texts_) strings_.push_back({text.data(), text.size()});
  tensor_.data = strings_.data();
  tensor_.dtype = declared.dtype;
}

void Input::setRank(size_t rank, const vmx_tensor_info& declared) {
  if (rank > VMX_MAX_RANK) {
    refuse(declared,
           "has rank " + std::to_string(rank) + ", but the model takes rank " + std::to_string(declared.rank));
  }
  tensor_.ndim = static_cast<int>(rank);
}

void Input::takeNumpy(nb::object array, const vmx_tensor_info& declared) {
  tensor_.dtype = dlpackDtype(array);
  if (tensor_.dtype.bits == 0) {
    refuse(declared, "is " + nameOfDtype(array) + ", but the model takes " + vmx_dtype_name(declared.dtype));
  }
  // Alignment also makes every stride a whole number of elements.
  if (!PyArray_ISBEHAVED_RO(asArray(array))) {
    array = checked(PyArray_FromArray(asArray(array), giveAway(numpyDtype(tensor_.dtype)), NPY_ARRAY_CARRAY_RO));
  }
  PyArrayObject* numpy = asArray(array);
  setRank(PyArray_NDIM(numpy), declared);
  for (int axis = 0; axis < tensor_.ndim; ++axis) {
    shape_[axis] = PyArray_DIM(numpy, axis);
    strides_[axis] = PyArray_STRIDE(numpy, axis) / PyArray_ITEMSIZE(numpy);
  }
  tensor_.data = PyArray_DATA(numpy);
  array_ = std::move(array);
}

void Input::takeDlpack(nb::handle value, const vmx_tensor_info& declared, StreamNumber stream) {
  const nb::object source = isOnCuda(value) ? value.attr("__dlpack__")(nb::arg("stream") = stream) : nb::borrow(value);
  if (!nb::try_cast(source, foreign_, /*convert=*/false))
    refuse(declared, "is a tensor that cannot be read through DLPack");
  const nb::dlpack::dtype dtype = foreign_.dtype();
  if (dtype.bits < 8) refuse(declared, "is a DLPack tensor of packed elements; give it as a NumPy array of ml_dtypes");
  setRank(foreign_.ndim(), declared);
  for (int axis = 0; axis < tensor_.ndim; ++axis) {
    shape_[axis] = static_cast<int64_t>(foreign_.shape(axis));
    strides_[axis] = foreign_.stride(axis);
  }
  tensor_.data = const_cast<void*>(foreign_.data());
  tensor_.device = {static_cast<DLDeviceType>(foreign_.device_type()), foreign_.device_id()};
  tensor_.dtype = {dtype.code, dtype.bits, dtype.lanes};
}

DLTensor Input::get() {
  if (ours_ != nullptr) return ours_->get();
  tensor_.shape = shape_.data();
  tensor_.strides = array_.is_valid() || foreign_.is_valid() ? strides_.data() : nullptr;
  return tensor_;
}

nb::object numpyDtype(DLDataType dtype) {
  if (const int type = numpyTypeOf(dtype); type != NPY_NOTYPE) return checked(PyArray_DescrFromType(type));
  return nb::module_::import_("vmx._types").attr("numpy_dtype")(vmx_dtype_name(dtype));
}

nb::object toNumpy(Tensor tensor) {
  const DLTensor& elements = tensor.get();
  if (isString(elements.dtype)) {
    nb::object array = copyToNumpy(elements, /*withElements=*/false);
    auto* objects = static_cast<PyObject**>(elementsOf(array));
    for (size_t i = 0; i < tensor.size(); ++i) {
      const vmx_string& string = static_cast<const vmx_string*>(elements.data)[i];
      nb::handle(std::exchange(objects[i], textOf({string.data, string.size}).release().ptr())).dec_ref();
    }
    return array;
  }
  const bool isShared = elements.strides != nullptr;
  std::array<npy_intp, VMX_MAX_RANK> strides = {};
  for (int axis = 0; isShared && axis < elements.ndim; ++axis) {
    strides[axis] = elements.strides[axis] * ((elements.dtype.bits + 7) / 8);
  }
  nb::object array = checked(PyArray_NewFromDescr(&PyArray_Type, giveAway(numpyDtype(elements.dtype)), elements.ndim,
                                                  elements.shape, isShared ? strides.data() : nullptr, elements.data,
                                                  isShared ? NPY_ARRAY_ALIGNED : NPY_ARRAY_CARRAY, nullptr));
  const auto release = [](PyObject* capsule) {
    Tensor(static_cast<DLManagedTensor*>(PyCapsule_GetPointer(capsule, nullptr)));
  };
  detail::Owned<DLManagedTensor> managed(tensor.release());
  nb::object owner = checked(PyCapsule_New(managed.get(), nullptr, release));
  std::ignore = managed.release();
  if (PyArray_SetBaseObject(asArray(array), owner.release().ptr()) < 0) nb::raise_python_error();
  return array;
}

nb::object copyToNumpy(const DLTensor& tensor, bool withElements) {
  nb::object array = checked(PyArray_Zeros(tensor.ndim, tensor.shape, giveAway(numpyDtype(tensor.dtype)), 0));
  if (withElements) std::copy_n(static_cast<const char*>(tensor.data), bytesOf(tensor), PyArray_BYTES(asArray(array)));
  return array;
}

void* elementsOf(nb::handle array) { return PyArray_DATA(asArray(array)); }

void copyFromNumpy(nb::handle array, const DLTensor& tensor) {
  std::copy_n(PyArray_BYTES(asArray(array)), bytesOf(tensor), static_cast<char*>(tensor.data));
}

}  // namespace vmx::python
