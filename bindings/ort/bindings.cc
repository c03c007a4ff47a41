// I/O binding. An output that is bound to a value is copied there, so that may be an input's memory.

#include <algorithm>

#include "bindings/ort/sessions.h"

struct OrtIoBinding {
  struct Output {
    std::string name;
    OrtValue value;
    bool isAllocated = false;  // by each run
    bool staysOnDevice = false;
  };

  void bind(Output output) {
    model->outputNamed(output.name.c_str());
    const auto bound = std::ranges::find(outputs, output.name, &Output::name);
    (bound == outputs.end() ? outputs.emplace_back() : *bound) = std::move(output);
  }

  void run(const OrtRunOptions* options) {
    std::vector<const char*> names;
    std::vector<const OrtValue*> values;
    for (const auto& [name, value] : inputs) {
      names.push_back(name.c_str());
      values.push_back(&value);
    }
    std::vector<vmx::ort::LoadedModel::Wanted> wanted;
    for (const Output& output : outputs)
      wanted.push_back({output.name.c_str(), output.isAllocated ? OrtValue() : output.value, output.staysOnDevice});
    model->run(options, names.data(), values, wanted);
    for (size_t i = 0; i < outputs.size(); ++i) outputs[i].value = std::move(wanted[i].value);
  }

  std::shared_ptr<const vmx::ort::LoadedModel> model;
  std::map<std::string, OrtValue> inputs;
  std::vector<Output> outputs;
};

namespace vmx::ort {

void defineBindings(OrtApi& api) {
  define(api.CreateIoBinding, [](OrtSession* session, OrtIoBinding** out) { *out = new OrtIoBinding{session->model}; });
  define(api.BindInput,
         [](OrtIoBinding* binding, const char* name, const OrtValue* value) { binding->inputs[name] = *value; });
  define(api.BindOutput,
         [](OrtIoBinding* binding, const char* name, const OrtValue* value) { binding->bind({name, *value}); });
  define(api.BindOutputToDevice, [](OrtIoBinding* binding, const char* name, const OrtMemoryInfo* place) {
    binding->bind({name, {}, true, place->isOnDevice()});
  });
  define(api.ClearBoundInputs, [](OrtIoBinding* binding) { binding->inputs.clear(); });
  define(api.ClearBoundOutputs, [](OrtIoBinding* binding) { binding->outputs.clear(); });
  define(api.RunWithBinding, [](OrtSession*, const OrtRunOptions* options, const OrtIoBinding* binding) {
    const_cast<OrtIoBinding*>(binding)->run(options);
  });
  define(api.GetBoundOutputNames,
         [](const OrtIoBinding* binding, OrtAllocator* allocator, char** buffer, size_t** lengths, size_t* count) {
           *count = binding->outputs.size();
           *lengths = *count == 0 ? nullptr : static_cast<size_t*>(allocate(allocator, *count * sizeof(size_t)));
           std::string all;
           for (size_t i = 0; i < *count; ++i) {
             all += binding->outputs[i].name;
             (*lengths)[i] = binding->outputs[i].name.size();
           }
           *buffer = *count == 0 ? nullptr : copyOf(all, allocator);
         });
  define(api.GetBoundOutputValues,
         [](const OrtIoBinding* binding, OrtAllocator* allocator, OrtValue*** out, size_t* count) {
           *count = binding->outputs.size();
           *out = *count == 0 ? nullptr : static_cast<OrtValue**>(allocate(allocator, *count * sizeof(OrtValue*)));
           for (size_t i = 0; i < *count; ++i) (*out)[i] = new OrtValue(binding->outputs[i].value);
         });
  accept(api.SynchronizeBoundInputs, api.SynchronizeBoundOutputs);  // a run is ordered with the default stream
  deleteWith(api.ReleaseIoBinding);
}

}  // namespace vmx::ort
