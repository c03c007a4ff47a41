// vmx._native: the C API with Python's types. vmx/_native.pyi declares it, and the rest of the package makes it
// pleasant.

#include <dlfcn.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <span>

#include "bindings/python/native/arrays.h"
#include "bindings/python/native/errors.h"
#include "bindings/python/native/gil.h"
#include "bindings/python/native/operator.h"
#include "bindings/python/native/remarks.h"

namespace vmx::python {
namespace {

using Path = std::filesystem::path;
using namespace nb::literals;

nb::list describe(std::span<const vmx_tensor_info* const> tensors) {
  nb::list list;
  for (const vmx_tensor_info* tensor : tensors) {
    nb::list shape;
    for (const vmx_dim& dim : std::span(tensor->dims, tensor->rank)) {
      if (dim.size >= 0) {
        shape.append(dim.size);
      } else {
        shape.append(*dim.name == '\0' ? nb::none() : nb::object(textOf(dim.name)));
      }
    }
    list.append(
        nb::make_tuple(textOf(tensor->name), vmx_dtype_name(tensor->dtype), nb::tuple(shape), tensor->dynamic_rank));
  }
  return list;
}

nb::tuple describeMetadata(const Program& program) {
  const vmx_metadata& model = program.metadata();
  nb::dict properties;
  for (size_t i = 0; i < model.property_count; ++i)
    properties[textOf(model.property_keys[i])] = textOf(model.property_values[i]);
  return nb::make_tuple(textOf(model.producer), textOf(model.graph_name), textOf(model.graph_description),
                        textOf(model.domain), textOf(model.description), model.version, properties);
}

nb::list functionNames(const Program& program) {
  nb::list names;
  for (size_t i = 0; i < program.functionCount(); ++i) names.append(textOf(program.function(i).name));
  return names;
}

/// A context that runs without the GIL, and ends its run at Ctrl-C.
class Runner {
 public:
  Runner(const Program& program, const std::optional<std::string>& function)
      : context_(program, function ? function->c_str() : nullptr), isOnCuda_(program.device().device_type == kDLCUDA) {
    context_.setPoll([](void* self) { return isInterrupted() || static_cast<Runner*>(self)->isTerminated(); }, this);
  }
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;
  ~Runner() = default;

  Context& context() { return context_; }

  /// Without `staysOnDevice`, the outputs stay there if an input lies there.
  nb::list run(const nb::list& values, nb::handle runOptions, std::optional<StreamNumber> stream,
               const std::optional<std::vector<bool>>& staysOnDevice) {
    if (stream == 0U) stream = kDefaultStream;
    std::vector<Input> inputs;
    inputs.reserve(context_.function().input_count);
    tensors_.clear();
    for (size_t i = 0; i < context_.function().input_count; ++i) {
      tensors_.push_back(
          inputs.emplace_back(values[i], *context_.function().inputs[i], stream.value_or(kDefaultStream)).get());
    }
    if (isOnCuda_ || stream || staysOnDevice) place(stream, staysOnDevice);
    runOptions_ = runOptions;
    if (isTerminated()) throw Error(VMX_CANCELLED, "the run was cancelled");
    {
      const WithoutGil release;
      check(vmx_run(context_.get(), tensors_.data(), tensors_.size()));
    }
    nb::list outputs;
    for (size_t i = 0; i < context_.function().output_count; ++i) {
      DLManagedTensor* output = nullptr;
      check(vmx_context_take_output(context_.get(), i, &output));
      const bool isOnDevice = output->dl_tensor.device.device_type == kDLCUDA;
      outputs.append(isOnDevice ? nb::cast(DeviceTensor(Tensor(output), stream)) : toNumpy(Tensor(output)));
    }
    return outputs;
  }

  /// A tuple stands for a shape without elements.
  nb::tuple dryRun(const nb::list& values) {
    std::vector<Input> inputs;
    inputs.reserve(context_.function().input_count);
    std::vector<View> views;
    for (size_t i = 0; i < context_.function().input_count; ++i) {
      const vmx_tensor_info& declared = *context_.function().inputs[i];
      if (nb::isinstance<nb::tuple>(values[i])) {
        views.emplace_back(declared.dtype, nullptr, shapeIn(values[i], declared));
      } else {
        views.emplace_back(inputs.emplace_back(values[i], declared).get());
      }
    }
    runOptions_ = nb::none();
    const Context::Plan plan = [&] {
      const WithoutGil release;
      return context_.dryRun(views);
    }();
    nb::list shapes;
    for (const Tensor& output : plan.outputs) shapes.append(nb::tuple(nb::cast(output.shape())));
    return nb::make_tuple(shapes, plan.arenaBytes);
  }

 private:
  void place(std::optional<StreamNumber> stream, const std::optional<std::vector<bool>>& staysOnDevice) {
    if (isOnCuda_ || stream) context_.setStream(stream ? reinterpret_cast<void*>(*stream) : VMX_OWN_STREAM);
    const bool hasInputThere = std::ranges::any_of(tensors_, [](const DLTensor& tensor) {
      return tensor.device.device_type == kDLCUDA || tensor.device.device_type == kDLCUDAManaged;
    });
    for (size_t i = 0; i < context_.function().output_count; ++i) {
      const bool stays = staysOnDevice ? staysOnDevice->at(i) : hasInputThere;
      context_.setOutputDevice(i, stays ? kDLCUDA : kDLCPU);
    }
  }

  bool isTerminated() const {
    if (runOptions_.is_none()) return false;
    const WithGil gil;
    return nb::getattr(runOptions_, "terminate", nb::none()).is(nb::bool_(true));
  }

  Context context_;
  bool isOnCuda_;
  std::vector<DLTensor> tensors_;
  nb::handle runOptions_;  // of the run in progress
};

void bindOptions(nb::module_& module) {
  const auto create = [](Options* self) {
    (new (self) Options)->setProgress([](void*, const char*, double) { return isInterrupted(); }, nullptr);
  };
  const auto addOperator = [](Options& self, const std::string& domain, const std::string& name, nb::object bridge) {
    self.addOperator(domain, name, makeOperator(std::move(bridge)));
  };
  constexpr auto kSelf = nb::rv_policy::none;
  nb::class_<Options>(module, "Options")
      .def("__init__", create)
      .def("add_operator", addOperator)
      .def("add_plugin", &Options::addPlugin, kSelf)
      .def("add_target", &Options::addTarget, kSelf)
      .def("add_composites", &Options::addComposites, kSelf)
      .def(
          "collect_remarks", [](Options& self, Remarks& remarks) { self.collectRemarks(remarks.list); },
          nb::keep_alive<1, 2>())
      .def("set_weights", &Options::setWeights, kSelf)
      .def("set_device", &Options::setDevice, kSelf)
      .def("set_precision", &Options::setPrecision, kSelf)
      .def("set_dim", &Options::setDim, kSelf)
      .def("set_dump_ir", &Options::setDumpIr, kSelf)
      .def("set_winograd", &Options::setWinograd, kSelf)
      .def("set_ignore_dim_names", &Options::setIgnoreDimNames, kSelf)
      .def("set_verify", &Options::setVerify, kSelf);
}

void bindProgram(nb::module_& module) {
  const auto loadBytes = [](const nb::bytes& model, const Options& options) {
    const std::span bytes(model.c_str(), model.size());
    const WithoutGil release;
    return Program(bytes.data(), bytes.size(), options);
  };
  const auto compileBytes = [](const nb::bytes& model, const Path& output, const Options& options) {
    const std::span bytes(model.c_str(), model.size());
    const WithoutGil release;
    check(vmx_compile_memory(bytes.data(), bytes.size(), output.c_str(), options.get()));
  };
  const auto loadFile = [](const Path& path, const Options& options) { return Program(path, options); };
  const nb::call_guard<WithoutGil> withoutGil;
  nb::class_<Program>(module, "Program")
      .def("functions", functionNames)
      .def("metadata", describeMetadata)
      .def("target", &Program::target);
  module.def("load", loadBytes).def("load", loadFile, withoutGil);
  module.def("compile", compileBytes).def("compile", compile, withoutGil);
  module.def("compile_functions", compileFunctions, withoutGil);
}

void bindRunner(nb::module_& module) {
  const auto signature = [](Runner& self) {
    const vmx_function_info& function = self.context().function();
    return nb::make_tuple(describe({function.inputs, function.input_count}),
                          describe({function.outputs, function.output_count}));
  };
  nb::class_<Runner>(module, "Runner")
      .def(nb::init<const Program&, const std::optional<std::string>&>(), "program"_a, "function"_a.none())
      .def("set_threads", [](Runner& self, int threads) { self.context().setThreads(threads); })
      .def("set_memory_limit", [](Runner& self, size_t bytes) { self.context().setMemoryLimit(bytes); })
      .def("set_seed", [](Runner& self, uint64_t seed) { self.context().setSeed(seed); })
      .def("signature", signature)
      .def("run", &Runner::run, "values"_a, "run_options"_a.none(), "stream"_a.none(), "stays_on_device"_a.none())
      .def("dry_run", &Runner::dryRun);
  // A TypeError from `run` may be a signal handler's, so its argument is tried apart.
  module.def("as_stream", [](StreamNumber stream) { return stream; });
}

Path libraryFolder() {
  Dl_info library = {};
  dladdr(vmx_version(), &library);
  return absolute(Path(library.dli_fname)).parent_path();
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
  bindProgram(module);
  bindRunner(module);
  module.attr("version") = vmx_version();
  module.attr("library_folder") = libraryFolder();
}
