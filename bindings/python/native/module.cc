// vmx._native: the C API with Python's types. vmx/_native.pyi declares it, and the rest of the package makes it
// pleasant.

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <span>

#include "bindings/python/native/arrays.h"
#include "bindings/python/native/errors.h"
#include "bindings/python/native/gil.h"
#include "bindings/python/native/operator.h"
#include "bindings/python/native/remarks.h"
#include "bindings/python/native/session.h"

namespace vmx::python {
namespace {

using Path = std::filesystem::path;

void bindOptions(nb::module_& module) {
  const auto create = [](Options* self) {
    (new (self) Options)->setProgress([](void*, const char*, double) { return isInterrupted(); }, nullptr);
  };
  const auto addOperator = [](Options& self, const std::string& domain, const std::string& name, nb::object bridge) {
    self.addOperator(domain, name, makeOperator(std::move(bridge)));
  };
  const auto setInitializer = [](Options& self, const std::string& name, nb::handle array) {
    self.setInitializer(name, Input(array, {.name = name.c_str(), .dtype = dtypeOf<float>()}).get());
  };
  constexpr auto kSelf = nb::rv_policy::none;
  nb::class_<Options>(module, "Options")
      .def("__init__", create)
      .def("add_operator", addOperator)
      .def("add_plugin", &Options::addPlugin, kSelf)
      .def("add_target", &Options::addTarget, kSelf)
      .def("add_composites", &Options::addComposites, kSelf)
      .def("collect_remarks", collectRemarks, nb::keep_alive<1, 2>())
      .def("set_dim_if_present", &Options::setDimIfPresent, kSelf)
      .def("set_shape", &Options::setShape, kSelf)
      .def("set_exact_reshape", &Options::setExactReshape, kSelf)
      .def("set_initializer", setInitializer)
      .def("set_data_folder", &Options::setDataFolder, kSelf)
      .def("set_function", &Options::setFunction, kSelf)
      .def("set_threads", &Options::setThreads, kSelf)
      .def("set_memory_limit", &Options::setMemoryLimit, kSelf)
      .def("set_seed", &Options::setSeed, kSelf)
      .def("set_weights", &Options::setWeights, kSelf)
      .def("set_device", &Options::setDevice, kSelf)
      .def("set_precision", &Options::setPrecision, kSelf)
      .def("set_dim", &Options::setDim, kSelf)
      .def("set_dump_ir", &Options::setDumpIr, kSelf)
      .def("set_winograd", &Options::setWinograd, kSelf)
      .def("set_ignore_dim_names", &Options::setIgnoreDimNames, kSelf)
      .def("set_verify", &Options::setVerify, kSelf);
}

void bindCompiler(nb::module_& module) {
  const auto compileBytes = [](const nb::bytes& model, const Path& output, const Options& options) {
    const std::span bytes(model.c_str(), model.size());
    const WithoutGil release;
    check(vmx_compile_memory(bytes.data(), bytes.size(), output.c_str(), options.get()));
  };
  const nb::call_guard<WithoutGil> withoutGil;
  module.def("compile", compileBytes).def("compile", compile, withoutGil);
  module.def("compile_functions", compileFunctions, withoutGil);
}

}  // namespace
}  // namespace vmx::python

NB_MODULE(_native, module) {  // NOLINT
  using namespace vmx::python;
  nb::set_leak_warnings(false);  // for this module alone, which has a nanobind domain of its own
  importNumpy();
  registerErrors();
  bindDeviceTensor(module);
  bindRemarks(module);
  bindOptions(module);
  bindCompiler(module);
  bindSession(module);
  module.attr("version") = vmx_version();
}
