#include "bindings/ort/sessions.h"

#include <deque>
#include <thread>

namespace vmx::ort {
namespace {

using Values = std::span<const vmx_value_info* const>;

Values inputsOf(const OrtSession* session) { return {session->signature().inputs, session->signature().input_count}; }
Values outputsOf(const OrtSession* session) {
  return {session->signature().outputs, session->signature().output_count};
}
Values initializersOf(const OrtSession* session) {
  return {session->signature().inputs + session->signature().input_count, session->signature().initializer_count};
}

/// The entries for the count, the names and the types of one of those lists.
template <Values (*List)(const OrtSession*)>
void defineList(auto& count, auto& name, auto& type) {
  static constexpr auto kAt = [](const OrtSession* session, size_t index) {
    require(index < List(session).size(), "an index is out of range");
    return List(session)[index];
  };
  define(count, [](const OrtSession* session, size_t* out) { *out = List(session).size(); });
  define(name, [](const OrtSession* session, size_t index, OrtAllocator* allocator, char** out) {
    *out = copyOf(kAt(session, index)->name, allocator);
  });
  define(type, [](const OrtSession* session, size_t index, OrtTypeInfo** out) {
    *out = new OrtTypeInfo(typeOf(*kAt(session, index)));
  });
}

/// `source` is a path, or bytes and their number.
void createSession(const OrtEnv* environment, const OrtSessionOptions* options, OrtSession** out, auto... source) {
  *out = nullptr;
  const OrtSessionOptions defaults;
  if (options == nullptr) options = &defaults;
  *out = new OrtSession{std::make_shared<LoadedModel>(Session(source..., options->toVmx(environment)), options->cuda)};
}

/// An output that is null gets a new value.
void runInto(const LoadedModel& model, const OrtRunOptions* options, const char* const* inputNames,
             std::span<const OrtValue* const> inputs, const char* const* outputNames, std::span<OrtValue*> outputs) {
  std::vector<LoadedModel::Wanted> wanted;
  wanted.reserve(outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i)
    wanted.push_back({outputNames[i], outputs[i] == nullptr ? OrtValue() : *outputs[i]});
  model.run(options, inputNames, inputs, wanted);
  for (size_t i = 0; i < outputs.size(); ++i)
    *(outputs[i] == nullptr ? outputs[i] = new OrtValue : outputs[i]) = std::move(wanted[i].value);
}

}  // namespace

LoadedModel::LoadedModel(Session session, std::optional<OrtCUDAProviderOptionsV2> cuda)
    : session_(std::move(session)), cuda_(cuda) {
  for (size_t i = 0; i < session_.signature().output_count; ++i)
    outputs_.emplace(session_.signature().outputs[i]->name, i);
}

size_t LoadedModel::outputNamed(const char* name) const {
  require(name != nullptr, "an output's name is null");
  const auto found = outputs_.find(name);
  if (found == outputs_.end())
    throw Failure(ORT_INVALID_ARGUMENT, std::string("the model has no output '") + name + "'");
  return found->second;
}

void LoadedModel::run(const OrtRunOptions* options, const char* const* names, std::span<const OrtValue* const> inputs,
                      std::span<Wanted> outputs) const {
  require(!outputs.empty(), "at least one output must be asked for");
  std::deque<std::vector<vmx_string>> strings;
  std::vector<std::vector<DLTensor>> tensors(inputs.size());
  std::vector<vmx_value> values;
  for (const OrtValue* input : inputs) {
    require(input != nullptr, "an input is null");
    std::vector<DLTensor>& own = tensors[values.size()];
    for (const OrtValue& part : input->kind == ONNX_TYPE_TENSOR ? std::span(input, 1) : std::span(input->items)) {
      own.push_back(part.tensor().describe(strings.emplace_back()));
    }
    constexpr std::array kKinds = {VMX_VALUE_NONE, VMX_VALUE_TENSOR, VMX_VALUE_SEQUENCE, VMX_VALUE_MAP};
    values.push_back({kKinds.at(input->kind), own.size(), own.data()});
  }
  const auto stays = std::make_unique<bool[]>(session_.signature().output_count);  // NOLINT(modernize-avoid-c-arrays)
  for (const Wanted& output : outputs) {
    const bool isThere =
        output.staysOnDevice || (output.value.elements != nullptr && output.value.elements->memory.isOnDevice());
    stays[outputNamed(output.name)] = cuda_ && isThere;
  }
  const vmx_run_options settings = {
      .size = sizeof(vmx_run_options),
      .user = const_cast<OrtRunOptions*>(options),
      .poll = [](void* given) { return given != nullptr && static_cast<OrtRunOptions*>(given)->terminates.load(); },
      .has_stream = cuda_ && cuda_->stream,
      .stream = cuda_ ? cuda_->stream.value_or(nullptr) : nullptr,
      .stays_on_device = stays.get()};
  if (settings.poll(settings.user)) throw Failure(ORT_FAIL, "the run was cancelled");
  constexpr std::array<const char*, 1> kNoNames = {};
  const std::vector<Value> results = session_.runValues(values, inputs.empty() ? kNoNames.data() : names, &settings);
  // Copies go through the default stream, which must follow the caller's.
  if (settings.has_stream) check(vmx_cuda_order_streams(cuda_->device, settings.stream, nullptr));
  for (Wanted& output : outputs) {
    OrtValue result(results[outputNamed(output.name)]);
    if (output.value.kind == ONNX_TYPE_TENSOR) {
      output.value.tensor().copyFrom(result.tensor());
    } else {
      output.value = std::move(result);
    }
  }
}

void defineSessions(OrtApi& api) {
  define(api.CreateSession, [](const OrtEnv* environment, const char* path, const OrtSessionOptions* options,
                               OrtSession** out) { createSession(environment, options, out, path); });
  define(api.CreateSessionFromArray,
         [](const OrtEnv* environment, const void* bytes, size_t size, const OrtSessionOptions* options,
            OrtSession** out) { createSession(environment, options, out, bytes, size); });
  define(api.CreateSessionWithPrepackedWeightsContainer,
         [](const OrtEnv* environment, const char* path, const OrtSessionOptions* options, auto, OrtSession** out) {
           createSession(environment, options, out, path);
         });
  define(api.CreateSessionFromArrayWithPrepackedWeightsContainer,
         [](const OrtEnv* environment, const void* bytes, size_t size, const OrtSessionOptions* options, auto,
            OrtSession** out) { createSession(environment, options, out, bytes, size); });
  deleteWith(api.ReleaseSession);
  accept(api.SetEpDynamicOptions);
  defineList<inputsOf>(api.SessionGetInputCount, api.SessionGetInputName, api.SessionGetInputTypeInfo);
  defineList<outputsOf>(api.SessionGetOutputCount, api.SessionGetOutputName, api.SessionGetOutputTypeInfo);
  defineList<initializersOf>(api.SessionGetOverridableInitializerCount, api.SessionGetOverridableInitializerName,
                             api.SessionGetOverridableInitializerTypeInfo);

  using Names = const char* const*;
  define(api.Run, [](OrtSession* session, const OrtRunOptions* options, Names inputNames, const OrtValue* const* inputs,
                     size_t inputCount, Names outputNames, size_t outputCount, OrtValue** outputs) {
    runInto(*session->model, options, inputNames, {inputs, inputCount}, outputNames, {outputs, outputCount});
  });
  define(api.RunAsync, [](OrtSession* session, const OrtRunOptions* options, Names inputNames,
                          const OrtValue* const* inputs, size_t inputCount, Names outputNames, size_t outputCount,
                          OrtValue** outputs, RunAsyncCallbackFn callback, void* user) {
    std::thread([=, model = session->model]() mutable {
      OrtStatus* status = guarded(
          [&] { runInto(*model, options, inputNames, {inputs, inputCount}, outputNames, {outputs, outputCount}); });
      model = nullptr;  // the process may end as soon as it has been told
      callback(user, outputs, status == nullptr ? outputCount : 0, status);
    }).detach();
  });
}

}  // namespace vmx::ort
