#include "bindings/python/native/device_tensor.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings/python/native/arrays.h"
#include "bindings/python/native/gil.h"

namespace vmx::python {
namespace {

using namespace nb::literals;
using DeviceNumbers = std::pair<int, int>;

// A consumer renames the capsule when it takes over the tensor.
constexpr const char* kCapsuleName = "dltensor";

struct Export {
  DLManagedTensor managed;
  std::shared_ptr<const Tensor> owner;
};

DeviceNumbers deviceOf(const DeviceTensor& self) { return {kDLCUDA, self.get().device.device_id}; }

nb::object exportTensor(const DeviceTensor& self, std::optional<intptr_t> stream, nb::handle /*maxVersion*/,
                        std::optional<DeviceNumbers> device, std::optional<bool> copy) {
  if (copy.value_or(false) || device.value_or(deviceOf(self)) != deviceOf(self)) {
    throw nb::buffer_error("a DeviceTensor is only shared where it lies; numpy() copies it to the host");
  }
  if (self.get().dtype.bits < 8) throw nb::buffer_error("DLPack packs elements of less than a byte, and VMX does not");
  if (stream != -1) self.prepareFor(stream.value_or(0) == 0 ? kDefaultStream : *stream);
  return self.toCapsule();
}

DLTensor described(const std::vector<int64_t>& shape, const std::string& dtype, int device, uintptr_t address = 0) {
  return {.data = reinterpret_cast<void*>(address),
          .device = {kDLCUDA, device},
          .ndim = static_cast<int>(shape.size()),
          .dtype = vmx_dtype_from_name(dtype.c_str()),
          .shape = const_cast<int64_t*>(shape.data())};
}

DeviceTensor allocate(const std::vector<int64_t>& shape, const std::string& dtype, int device) {
  const DLTensor like = described(shape, dtype, device);
  DLManagedTensor* made = nullptr;
  check(vmx_cuda_allocate(&like, &made));
  return {Tensor(made), std::nullopt};
}

DeviceTensor borrow(const std::vector<int64_t>& shape, const std::string& dtype, int device, uintptr_t address) {
  struct Borrowed {
    std::vector<int64_t> shape;
    DLManagedTensor managed = {.dl_tensor = {.device = {kDLCUDA, 0}}};
  };
  auto* borrowed = new Borrowed{shape};
  borrowed->managed = {described(borrowed->shape, dtype, device, address), borrowed,
                       [](DLManagedTensor* self) { delete static_cast<Borrowed*>(self->manager_ctx); }};
  return {Tensor(&borrowed->managed), std::nullopt};
}

void store(const DeviceTensor& self, nb::handle value) {
  const DLTensor& own = self.get();
  const vmx_tensor_info declared = {.name = "source", .dtype = own.dtype};
  Input input(value, declared);
  const DLTensor source = input.get();
  if (own.strides != nullptr || source.dtype.code != own.dtype.code || source.dtype.bits != own.dtype.bits ||
      elementCount(source) != elementCount(own)) {
    throw Error(VMX_INVALID_ARGUMENT,
                "a tensor takes only elements of its own type and number, and none if it is a shared cache");
  }
  self.prepareFor(kDefaultStream);
  const WithoutGil release;
  check(vmx_cuda_store(&source, reinterpret_cast<void*>(kDefaultStream), own.device.device_id, own.data));
}

}  // namespace

void DeviceTensor::prepareFor(StreamNumber reader) const {
  if (writer_.value_or(reader) == reader) return;
  check(vmx_cuda_order_streams(get().device.device_id, reinterpret_cast<void*>(*writer_),
                               reinterpret_cast<void*>(reader)));
}

nb::object DeviceTensor::toNumpy() const {
  nb::object array = copyToNumpy(get(), /*withElements=*/false);
  void* elements = elementsOf(array);
  {
    const WithoutGil release;
    check(vmx_cuda_fetch(&get(), reinterpret_cast<void*>(writer_.value_or(kDefaultStream)), elements));
  }
  return array;
}

nb::object DeviceTensor::toCapsule() const {
  auto exported = std::make_unique<Export>();
  exported->owner = tensor_;
  exported->managed = {.dl_tensor = get(), .manager_ctx = exported.get(), .deleter = [](DLManagedTensor* self) {
                         delete static_cast<Export*>(self->manager_ctx);
                       }};
  PyObject* capsule = PyCapsule_New(&exported->managed, kCapsuleName, [](PyObject* self) {
    if (PyCapsule_IsValid(self, kCapsuleName) == 0) return;
    auto* managed = static_cast<DLManagedTensor*>(PyCapsule_GetPointer(self, kCapsuleName));
    managed->deleter(managed);
  });
  if (capsule == nullptr) nb::raise_python_error();
  std::ignore = exported.release();
  return nb::steal(capsule);
}

void bindDeviceTensor(nb::module_& module) {
  const auto shape = [](const DeviceTensor& self) {
    return nb::tuple(nb::cast(std::vector(self.get().shape, self.get().shape + self.get().ndim)));
  };
  nb::class_<DeviceTensor>(module, "DeviceTensor", "An output on a CUDA device, which other libraries take by DLPack.")
      .def_prop_ro("shape", shape)
      .def_prop_ro("dtype", [](const DeviceTensor& self) { return numpyDtype(self.get().dtype); })
      .def_prop_ro("device", [](const DeviceTensor& self) { return nb::str("cuda:{}").format(deviceOf(self).second); })
      .def("numpy", &DeviceTensor::toNumpy, "Waits for the elements, and copies them to the host.")
      .def_prop_ro("_address", [](const DeviceTensor& self) { return reinterpret_cast<uintptr_t>(self.get().data); })
      .def_prop_ro("_is_shared", [](const DeviceTensor& self) { return self.get().strides != nullptr; })
      .def_static("_allocate", allocate)
      .def_static("_borrow", borrow)
      .def("_store", store)
      .def("__dlpack_device__", deviceOf)
      .def("__dlpack__", exportTensor, nb::kw_only(), "stream"_a = nb::none(), "max_version"_a = nb::none(),
           "dl_device"_a = nb::none(), "copy"_a = nb::none());
  module.def("cuda_is_available", vmx_cuda_is_available, nb::call_guard<WithoutGil>());
}

}  // namespace vmx::python
