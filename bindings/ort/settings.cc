// The options of sessions, of the CUDA provider and of runs.

#include "bindings/ort/settings.h"

#include <algorithm>

namespace vmx::ort {
namespace {

bool isOn(const std::string& name, const std::string& value) {
  if (value != "0" && value != "1")
    throw Failure(ORT_INVALID_ARGUMENT, name + " is '" + value + "', but must be 0 or 1");
  return value == "1";
}

void applyEntry(const std::string& key, const std::string& value, Options& options) {
  if (key == "vmx.precision") {
    options.setPrecision(value);
  } else if (key == "vmx.weights") {
    options.setWeights(value);
  } else if (key == "vmx.winograd") {
    options.setWinograd(isOn(key, value));
  } else if (key == "session.model_external_initializers_file_folder_path") {
    options.setDataFolder(value);
  } else if (key.starts_with("vmx.") || (key == "ep.context_enable" && value == "1")) {
    throw Failure(ORT_NOT_IMPLEMENTED, "VMX has no config entry " + key);
  }
}

void useCuda(OrtSessionOptions* options, const OrtCUDAProviderOptionsV2& cuda) {
  int count = 0;
  check(vmx_cuda_device_count(&count));
  if (cuda.device < 0 || cuda.device >= count)
    throw Failure(ORT_INVALID_ARGUMENT, "there is no CUDA device " + std::to_string(cuda.device));
  options->cuda = cuda;
}

void defineSessionOptions(OrtApi& api) {
  using Settings = OrtSessionOptions;
  define(api.CreateSessionOptions, [](Settings** out) { *out = new Settings; });
  define(api.CloneSessionOptions, [](const Settings* options, Settings** out) { *out = new Settings(*options); });
  define(api.SetIntraOpNumThreads, [](Settings* options, int threads) { options->threads = threads; });
  define(api.DisablePerSessionThreads, [](Settings* options) { options->usesGlobalThreads = true; });
  define(api.SessionOptionsSetLoadCancellationFlag,
         [](Settings* options, bool cancels) { std::atomic_ref(options->isLoadCancelled) = cancels; });
  define(api.AddFreeDimensionOverrideByName,
         [](Settings* options, const char* name, int64_t size) { options->dims[name] = size; });
  define(api.AddSessionConfigEntry,
         [](Settings* options, const char* key, const char* value) { options->entries[key] = value; });
  define(api.HasSessionConfigEntry,
         [](const Settings* options, const char* key, int* out) { *out = options->entries.contains(key) ? 1 : 0; });
  define(api.GetSessionConfigEntry, [](const Settings* options, const char* key, char* buffer, size_t* size) {
    require(options->entries.contains(key), "there is no such config entry");
    const std::string& value = options->entries.at(key);
    const size_t room = std::exchange(*size, value.size() + 1);
    require(buffer == nullptr || room >= *size, "the buffer is too small for the config entry");
    if (buffer != nullptr) std::copy_n(value.c_str(), *size, buffer);
  });
  define(api.AddInitializer,
         [](Settings* options, const char* name, const OrtValue* value) { options->initializers[name] = *value; });
  define(api.AddExternalInitializers,
         [](Settings* options, const char* const* names, const OrtValue* const* values, size_t count) {
           for (size_t i = 0; i < count; ++i) options->initializers[names[i]] = *values[i];
         });
  accept(api.SetSessionExecutionMode, api.DisableProfiling, api.EnableMemPattern, api.DisableMemPattern,
         api.EnableCpuMemArena, api.DisableCpuMemArena, api.SetSessionLogId, api.SetSessionLogVerbosityLevel,
         api.SetSessionLogSeverityLevel, api.SetSessionGraphOptimizationLevel, api.SetInterOpNumThreads,
         api.AddFreeDimensionOverride, api.SetDeterministicCompute, api.SessionOptionsSetEpSelectionPolicy);
}

void defineCudaOptions(OrtApi& api) {
  using Cuda = OrtCUDAProviderOptionsV2;
  define(api.CreateCUDAProviderOptions, [](Cuda** out) { *out = new Cuda; });
  define(api.UpdateCUDAProviderOptions,
         [](Cuda* cuda, const char* const* keys, const char* const* values, size_t count) {
           for (size_t i = 0; i < count; ++i) {
             const std::string key = keys[i];
             if (key == "device_id") cuda->device = std::stoi(values[i]);
             if (key == "gpu_mem_limit") cuda->memoryLimit = std::stoull(values[i]);
             if (key == "use_tf32") cuda->usesTf32 = isOn(key, values[i]);
             if (key == "user_compute_stream") cuda->stream = reinterpret_cast<void*>(std::stoull(values[i]));
           }
         });
  define(api.UpdateCUDAProviderOptionsWithValue, [](Cuda* cuda, const char* key, void* value) {
    if (std::string_view(key) == "user_compute_stream") cuda->stream = value;
  });
  define(api.SessionOptionsAppendExecutionProvider_CUDA_V2,
         [](OrtSessionOptions* options, const Cuda* cuda) { useCuda(options, *cuda); });
  define(api.SessionOptionsAppendExecutionProvider_CUDA, [](OrtSessionOptions* options,
                                                            const OrtCUDAProviderOptions* cuda) {
    useCuda(options, {cuda->device_id, cuda->gpu_mem_limit, std::nullopt,
                      cuda->has_user_compute_stream != 0 ? std::optional(cuda->user_compute_stream) : std::nullopt});
  });
}

void defineRunOptions(OrtApi& api) {
  define(api.CreateRunOptions, [](OrtRunOptions** out) { *out = new OrtRunOptions; });
  define(api.RunOptionsSetTerminate, [](OrtRunOptions* options) { options->terminates = true; });
  define(api.RunOptionsUnsetTerminate, [](OrtRunOptions* options) { options->terminates = false; });
  define(api.RunOptionsSetRunLogVerbosityLevel, [](OrtRunOptions* options, int level) { options->verbosity = level; });
  define(api.RunOptionsGetRunLogVerbosityLevel,
         [](const OrtRunOptions* options, int* out) { *out = options->verbosity; });
  define(api.RunOptionsSetRunLogSeverityLevel, [](OrtRunOptions* options, int level) { options->severity = level; });
  define(api.RunOptionsGetRunLogSeverityLevel,
         [](const OrtRunOptions* options, int* out) { *out = options->severity; });
  define(api.RunOptionsSetRunTag,
         [](OrtRunOptions* options, const char* tag) { options->tag = tag == nullptr ? "" : tag; });
  define(api.RunOptionsGetRunTag, [](const OrtRunOptions* options, const char** out) { *out = options->tag.c_str(); });
  define(api.AddRunConfigEntry,
         [](OrtRunOptions* options, const char* key, const char* value) { options->entries[key] = value; });
  define(api.GetRunConfigEntry, [](const OrtRunOptions* options, const char* key) {
    return options->entries.contains(key) ? options->entries.at(key).c_str() : nullptr;
  });
}

}  // namespace

void defineSettings(OrtApi& api) {
  defineSessionOptions(api);
  defineCudaOptions(api);
  defineRunOptions(api);
  deleteWith(api.ReleaseSessionOptions, api.ReleaseCUDAProviderOptions, api.ReleaseRunOptions);
}

}  // namespace vmx::ort

vmx::Options OrtSessionOptions::toVmx(const OrtEnv* environment) const {
  if (std::atomic_ref(const_cast<bool&>(isLoadCancelled)))
    throw vmx::ort::Failure(ORT_MODEL_LOAD_CANCELED, "loading was cancelled");
  vmx::Options options;
  options.setThreads(std::max(usesGlobalThreads && environment != nullptr ? environment->threads : threads, 0));
  for (const auto& [name, size] : dims) options.setDimIfPresent(name, size, size);
  for (const auto& [name, value] : initializers) {
    std::vector<vmx_string> strings;
    options.setInitializer(name, value.tensor().describe(strings));
  }
  if (cuda) options.setDevice("cuda:" + std::to_string(cuda->device)).setMemoryLimit(cuda->memoryLimit);
  if (cuda && cuda->usesTf32) options.setPrecision(*cuda->usesTf32 ? "tf32" : "fp32");
  for (const auto& [key, value] : entries) vmx::ort::applyEntry(key, value, options);
  return options;
}

// NOLINTBEGIN(readability-identifier-naming)
extern "C" [[gnu::visibility("default")]] OrtStatus* OrtSessionOptionsAppendExecutionProvider_CPU(OrtSessionOptions*,
                                                                                                  int) noexcept {
  return nullptr;
}

extern "C" [[gnu::visibility("default")]] OrtStatus* OrtSessionOptionsAppendExecutionProvider_CUDA(
    OrtSessionOptions* options, int device_id) noexcept {
  return vmx::ort::guarded([&] { vmx::ort::useCuda(options, {device_id}); });
}
// NOLINTEND(readability-identifier-naming)
