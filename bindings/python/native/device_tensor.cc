#include "bindings/python/native/device_tensor.h"

#include <nanobind/stl/filesystem.h>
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

constexpr uint64_t kReadOnly = 1;
constexpr uint64_t kIsCopied = 2;

// The two forms of DLPack. A consumer renames the capsule when it takes over the tensor.

struct PlainExport : DLManagedTensor {
  static constexpr const char* kName = "dltensor";
};

/// DLManagedTensorVersioned, which older headers lack.
struct VersionedExport {
  static constexpr const char* kName = "dltensor_versioned";

  uint32_t major = 1;
  uint32_t minor = 0;
  void* manager_ctx = nullptr;  // NOLINT(readability-identifier-naming)
  void (*deleter)(VersionedExport*) = nullptr;
  uint64_t flags = 0;
  DLTensor dl_tensor = {.device = {kDLCUDA, 0}};  // NOLINT(readability-identifier-naming)
};

template <typename Form>
nb::object capsuleOf(const Form& form, const std::shared_ptr<const Tensor>& tensor) {
  using Holder = std::pair<Form, std::shared_ptr<const Tensor>>;
  auto holder = std::make_unique<Holder>(form, tensor);
  holder->first.manager_ctx = holder.get();
  holder->first.deleter = [](auto* self) { delete static_cast<Holder*>(self->manager_ctx); };
  PyObject* capsule = PyCapsule_New(&holder->first, Form::kName, [](PyObject* self) {
    if (PyCapsule_IsValid(self, Form::kName) == 0) return;
    auto* managed = static_cast<Form*>(PyCapsule_GetPointer(self, Form::kName));
    managed->deleter(managed);
  });
  if (capsule == nullptr) nb::raise_python_error();
  std::ignore = holder.release();
  return nb::steal(capsule);
}

DeviceNumbers deviceOf(const DeviceTensor& self) { return {kDLCUDA, self.get().device.device_id}; }

DeviceTensor copyOf(const DLTensor& source) {
  const WithoutGil release;
  DLManagedTensor* made = nullptr;
  check(vmx_cuda_allocate(&source, &made));
  DeviceTensor copy{Tensor(made)};
  check(vmx_cuda_store(&source, nullptr, source.device.device_id, copy.get().data));
  return copy;
}

nb::object exportTensor(const DeviceTensor& self, std::optional<intptr_t> stream,
                        std::optional<std::pair<int, int>> maxVersion, std::optional<DeviceNumbers> device,
                        std::optional<bool> copy) {
  if (device.value_or(deviceOf(self)) != deviceOf(self)) {
    throw nb::buffer_error("a DeviceTensor is only shared where it lies; numpy() copies it to the host");
  }
  if (self.get().dtype.bits < 8) throw nb::buffer_error("DLPack packs elements of less than a byte, and VMX does not");
  const bool isVersioned = maxVersion && maxVersion->first >= 1;
  const bool mustCopy = self.isShared() && !isVersioned;
  if (mustCopy && copy == false) {
    throw nb::buffer_error("a shared cache is read-only, which DLPack can say only with a max_version of (1, 0)");
  }
  const bool copies = copy.value_or(mustCopy);
  const DeviceTensor given = copies ? copyOf(self.get()) : self;
  check(vmx_cuda_share(&given.get(), reinterpret_cast<void*>(stream.value_or(0))));  // -1 is VMX_UNKNOWN_STREAM
  return given.toCapsule(isVersioned, copies ? kIsCopied : self.isShared() ? kReadOnly : 0);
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
  return DeviceTensor(Tensor(made));
}

DeviceTensor borrow(const std::vector<int64_t>& shape, const std::string& dtype, int device, uintptr_t address) {
  struct Borrowed {
    std::vector<int64_t> shape;
    DLManagedTensor managed = {.dl_tensor = {.device = {kDLCUDA, 0}}};
  };
  auto* borrowed = new Borrowed{shape};
  borrowed->managed = {described(borrowed->shape, dtype, device, address), borrowed,
                       [](DLManagedTensor* self) { delete static_cast<Borrowed*>(self->manager_ctx); }};
  return DeviceTensor(Tensor(&borrowed->managed));
}

void store(const DeviceTensor& self, nb::handle value) {
  const DLTensor& own = self.get();
  const vmx_tensor_info declared = {.name = "source", .dtype = own.dtype};
  Input input(value, declared);
  const DLTensor source = input.get();
  if (self.isShared() || source.dtype.code != own.dtype.code || source.dtype.bits != own.dtype.bits ||
      elementCount(source) != elementCount(own)) {
    throw Error(VMX_INVALID_ARGUMENT,
                "a tensor takes only elements of its own type and number, and none if it is a shared cache");
  }
  const WithoutGil release;
  check(vmx_cuda_store(&source, reinterpret_cast<void*>(kDefaultStream), own.device.device_id, own.data));
}

}  // namespace

nb::object DeviceTensor::toNumpy() const {
  nb::object array = copyToNumpy(get(), /*withElements=*/false);
  void* elements = elementsOf(array);
  {
    const WithoutGil release;
    check(vmx_cuda_fetch(&get(), nullptr, elements));
  }
  return array;
}

nb::object DeviceTensor::toCapsule(bool isVersioned, uint64_t flags) const {
  if (isVersioned) return capsuleOf(VersionedExport{.flags = flags, .dl_tensor = get()}, tensor_);
  return capsuleOf(PlainExport{{.dl_tensor = get()}}, tensor_);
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
      .def_prop_ro("_is_shared", &DeviceTensor::isShared)
      .def_static("_allocate", allocate)
      .def_static("_borrow", borrow)
      .def("_store", store)
      .def("__dlpack_device__", deviceOf)
      .def("__dlpack__", exportTensor, nb::kw_only(), "stream"_a = nb::none(), "max_version"_a = nb::none(),
           "dl_device"_a = nb::none(), "copy"_a = nb::none());
  module.def("add_cuda_package_folder",
             [](const std::filesystem::path& folder) { check(vmx_cuda_add_package_folder(folder.c_str())); });
  module.def("cuda_is_available", vmx_cuda_is_available, nb::call_guard<WithoutGil>());
}

}  // namespace vmx::python
