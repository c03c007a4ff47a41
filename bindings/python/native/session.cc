#include "bindings/python/native/session.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include <span>

#include "bindings/python/native/errors.h"
#include "bindings/python/native/gil.h"
#include "bindings/python/native/values.h"

namespace vmx::python {
namespace {

using namespace nb::literals;

nb::tuple shapeOf(std::span<const vmx_dim> dims) {
  nb::list shape;
  for (const vmx_dim& dim : dims) {
    shape.append(dim.size >= 0 ? nb::cast(dim.size) : *dim.name == '\0' ? nb::none() : nb::object(textOf(dim.name)));
  }
  return nb::tuple(shape);
}

/// The fields of each one's TensorInfo.
nb::list describe(std::span<const vmx_value_info* const> values) {
  nb::list list;
  for (const vmx_value_info* value : values) {
    const vmx_tensor_info& tensor = *value->compiled;
    const bool isTensor = value->kind == VMX_VALUE_TENSOR;
    const bool isMap = value->kind == VMX_VALUE_MAP || value->kind == VMX_VALUE_MAPS;
    list.append(nb::make_tuple(textOf(value->name), vmx_dtype_name(value->dtype),
                               shapeOf({tensor.dims, isTensor ? tensor.rank : 0}), tensor.dynamic_rank || !isTensor,
                               value->kind == VMX_VALUE_SEQUENCE || value->kind == VMX_VALUE_MAPS, value->is_optional,
                               isMap ? nb::cast(vmx_dtype_name(value->key_dtype)) : nb::none(),
                               shapeOf({value->dims, value->rank}), tensor.index_limit));
  }
  return list;
}

nb::tuple signatureOf(const Session& session) {
  const vmx_signature& all = session.signature();
  return nb::make_tuple(describe({all.inputs, all.input_count}),
                        describe({all.inputs + all.input_count, all.initializer_count}),
                        describe({all.outputs, all.output_count}));
}

nb::tuple metadataOf(const Session& session) {
  const vmx_metadata& model = session.metadata();
  nb::dict properties;
  for (size_t i = 0; i < model.property_count; ++i)
    properties[textOf(model.property_keys[i])] = textOf(model.property_values[i]);
  return nb::make_tuple(textOf(model.producer), textOf(model.graph_name), textOf(model.graph_description),
                        textOf(model.domain), textOf(model.description), model.version, properties);
}

nb::list functionNames(const Session& session) {
  const vmx_program* program = vmx_session_program(session.get());
  nb::list names;
  for (size_t i = 0; i < vmx_program_function_count(program); ++i)
    names.append(textOf(vmx_program_function(program, i)->name));
  return names;
}

/// What a run asks of Python while it has no GIL.
struct Callbacks {
  static bool poll(void* self) { return isInterrupted() || static_cast<Callbacks*>(self)->isTerminated(); }

  static void profile(void* self, const vmx_profile_entry* const* entries, size_t count) {
    const WithGil gil;
    for (const vmx_profile_entry* entry : std::span(entries, count)) {
      nb::list nodes;
      for (const char* node : std::span(entry->nodes, entry->node_count)) nodes.append(textOf(node));
      for (const vmx_profile_span& span : std::span(entry->spans, entry->span_count)) {
        nb::borrow<nb::list>(static_cast<Callbacks*>(self)->launches)
            .append(nb::make_tuple(textOf(entry->kernel), nb::tuple(nodes), span.start, span.seconds));
      }
    }
  }

  bool isTerminated() const {
    if (runOptions.is_none()) return false;
    const WithGil gil;
    return nb::getattr(runOptions, "terminate", nb::none()).is(nb::bool_(true));
  }

  nb::handle runOptions;
  nb::handle launches;
};

/// It runs without the GIL, and ends at Ctrl-C.
nb::list run(const Session& session, const nb::list& values, nb::handle runOptions, std::optional<StreamNumber> stream,
             const std::optional<std::vector<bool>>& staysOnDevice, nb::handle launches) {
  if (stream == 0U) stream = kDefaultStream;
  InputValues inputs(session.signature(), values, stream.value_or(kDefaultStream), false);
  const size_t count = session.signature().output_count;
  std::unique_ptr<bool[]> stays(staysOnDevice ? new bool[count] : nullptr);  // NOLINT(modernize-avoid-c-arrays)
  for (size_t i = 0; staysOnDevice && i < count; ++i) stays[i] = staysOnDevice->at(i);
  Callbacks callbacks = {runOptions, launches};
  const vmx_run_options options = {.size = sizeof(vmx_run_options),
                                   .user = &callbacks,
                                   .poll = Callbacks::poll,
                                   .profile = launches.is_none() ? nullptr : Callbacks::profile,
                                   .has_stream = stream.has_value(),
                                   .stream = reinterpret_cast<void*>(stream.value_or(0)),
                                   .stays_on_device = stays.get()};
  if (callbacks.isTerminated()) throw Error(VMX_CANCELLED, "the run was cancelled");
  const std::vector<Value> outputs = [&] {
    const WithoutGil release;
    return session.runValues(inputs.get(), nullptr, &options);
  }();
  nb::list results;
  for (const Value& output : outputs) results.append(toPython(output));
  return results;
}

nb::tuple dryRun(const Session& session, const nb::list& values) {
  InputValues inputs(session.signature(), values, kDefaultStream, true);
  vmx_value* result = nullptr;
  size_t arenaBytes = 0;
  {
    const WithoutGil release;
    check(vmx_session_dry_run(session.get(), nullptr, inputs.get().data(), inputs.get().size(), &result, &arenaBytes));
  }
  const Value plan(result);
  nb::list shapes;
  for (size_t i = 0; i < plan.size(); ++i) shapes.append(nb::tuple(nb::cast(plan.tensor(i).shape())));
  return nb::make_tuple(shapes, arenaBytes);
}

}  // namespace

void bindSession(nb::module_& module) {
  const auto openBytes = [](Session* self, const nb::bytes& model, const Options& options) {
    const std::span bytes(model.c_str(), model.size());
    const WithoutGil release;
    new (self) Session(bytes.data(), bytes.size(), options);
  };
  const auto openFile = [](Session* self, const std::filesystem::path& path, const Options& options) {
    const WithoutGil release;
    new (self) Session(path, options);
  };
  // The options hold what their callbacks use.
  nb::class_<Session>(module, "Session")
      .def("__init__", openBytes, nb::keep_alive<1, 3>())
      .def("__init__", openFile, nb::keep_alive<1, 3>())
      .def("functions", functionNames)
      .def("metadata", metadataOf)
      .def("target", [](const Session& self) { return vmx_program_target(vmx_session_program(self.get())); })
      .def("signature", signatureOf)
      .def("run", run, "values"_a, "run_options"_a.none(), "stream"_a.none(), "stays_on_device"_a.none(),
           "launches"_a.none())
      .def("dry_run", dryRun)
      .def("trim", &Session::trim, nb::call_guard<WithoutGil>());
  // A TypeError from `run` may be a signal handler's, so its argument is tried apart.
  module.def("as_stream", [](StreamNumber stream) { return stream; });
}

}  // namespace vmx::python
