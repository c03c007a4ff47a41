// Environments, their logging and threads, and the list of providers.

#include <array>
#include <cstdio>
#include <cstdlib>
#include <mutex>

#include "bindings/ort/settings.h"

struct OrtArenaCfg {};
struct OrtPrepackedWeightsContainer {};

namespace vmx::ort {
namespace {

/// As in ONNX Runtime, a process has one environment, whose settings are those of its first creation.
struct Environment : OrtEnv {
  void setLevel(OrtLoggingLevel level) {
    const auto forward = [](void* self, vmx_log_level severity, const char* message) {
      const Environment& environment = *static_cast<Environment*>(self);
      if (environment.logger == nullptr) {
        std::fprintf(stderr, "vmx: %s\n", message);
      } else {
        const auto theirs = static_cast<OrtLoggingLevel>(std::max(severity - VMX_LOG_DEBUG, 0));
        environment.logger(environment.user, theirs, "vmx", environment.name.c_str(), "", message);
      }
    };
    const bool isLeftToVariable = logger == nullptr && std::getenv("VMX_LOG") != nullptr;
    const bool isSilent = level < ORT_LOGGING_LEVEL_VERBOSE || level >= ORT_LOGGING_LEVEL_FATAL || isLeftToVariable;
    check(isSilent ? vmx_set_log_callback(VMX_LOG_ERROR, nullptr, nullptr)
                   : vmx_set_log_callback(static_cast<vmx_log_level>(VMX_LOG_DEBUG + int{level}), forward, this));
  }

  OrtLoggingFunction logger = nullptr;
  void* user = nullptr;
  std::string name;
  int references = 0;
};

constinit std::mutex environmentMutex;
constinit Environment* environment = nullptr;

void createEnvironment(OrtLoggingFunction logger, void* user, OrtLoggingLevel level, const char* name,
                       const OrtThreadingOptions* threading, OrtEnv** out) {
  const std::scoped_lock lock(environmentMutex);
  if (environment == nullptr) {
    environment = new Environment{
        {threading == nullptr ? OrtThreadingOptions() : *threading}, logger, user, name == nullptr ? "" : name};
    environment->setLevel(level);
  }
  ++environment->references;
  *out = environment;
}

void releaseEnvironment(OrtEnv* released) {
  const std::scoped_lock lock(environmentMutex);
  if (released == nullptr || environment == nullptr || --environment->references > 0) return;
  vmx_status_free(vmx_set_log_callback(VMX_LOG_ERROR, nullptr, nullptr));
  delete std::exchange(environment, nullptr);
}

}  // namespace

void defineEnvironment(OrtApi& api) {
  define(api.CreateEnv, [](OrtLoggingLevel level, const char* name, OrtEnv** out) {
    createEnvironment(nullptr, nullptr, level, name, nullptr, out);
  });
  define(api.CreateEnvWithCustomLogger,
         [](OrtLoggingFunction logger, void* user, OrtLoggingLevel level, const char* name, OrtEnv** out) {
           createEnvironment(logger, user, level, name, nullptr, out);
         });
  define(api.CreateEnvWithGlobalThreadPools,
         [](auto... arguments) { createEnvironment(nullptr, nullptr, arguments...); });
  define(api.CreateEnvWithCustomLoggerAndGlobalThreadPools, [](auto... arguments) { createEnvironment(arguments...); });
  define(api.UpdateEnvWithCustomLogLevel,
         [](OrtEnv* given, OrtLoggingLevel level) { static_cast<Environment*>(given)->setLevel(level); });
  define(api.ReleaseEnv, [](OrtEnv* released) { releaseEnvironment(released); });

  define(api.CreateThreadingOptions, [](OrtThreadingOptions** out) { *out = new OrtThreadingOptions; });
  define(api.SetGlobalIntraOpNumThreads, [](OrtThreadingOptions* options, int threads) { options->threads = threads; });
  define(api.CreateArenaCfg, [](size_t, int, int, int, OrtArenaCfg** out) { *out = new OrtArenaCfg; });
  define(api.CreateArenaCfgV2, [](auto, auto, size_t, OrtArenaCfg** out) { *out = new OrtArenaCfg; });
  define(api.CreatePrepackedWeightsContainer,
         [](OrtPrepackedWeightsContainer** out) { *out = new OrtPrepackedWeightsContainer; });
  deleteWith(api.ReleaseThreadingOptions, api.ReleaseArenaCfg, api.ReleasePrepackedWeightsContainer);
  accept(api.EnableTelemetryEvents, api.DisableTelemetryEvents, api.SetLanguageProjection,
         api.SetGlobalInterOpNumThreads, api.SetGlobalSpinControl, api.SetGlobalDenormalAsZero,
         api.SetGlobalIntraOpThreadAffinity, api.CreateAndRegisterAllocator, api.CreateAndRegisterAllocatorV2,
         api.RegisterAllocator, api.UnregisterAllocator, api.ReleaseAvailableProviders);

  define(api.GetAvailableProviders, [](char*** out, int* count) {
    static constinit std::array names = {"CUDAExecutionProvider", "CPUExecutionProvider"};
    *count = vmx_cuda_is_available() ? 2 : 1;
    *out = const_cast<char**>(names.end() - *count);
  });
}

}  // namespace vmx::ort
