#pragma once

#include <atomic>
#include <map>
#include <optional>
#include <string>

#include "bindings/ort/value.h"

struct OrtThreadingOptions {
  int threads = 0;
};

struct OrtEnv : OrtThreadingOptions {};

struct OrtCUDAProviderOptionsV2 {
  int device = 0;
  size_t memoryLimit = 0;
  std::optional<bool> usesTf32;
  std::optional<void*> stream;
};

struct OrtSessionOptions {
  vmx::Options toVmx(const OrtEnv* environment) const;

  int threads = 0;
  bool usesGlobalThreads = false;
  bool isLoadCancelled = false;
  std::map<std::string, int64_t> dims;
  std::map<std::string, std::string> entries;
  std::map<std::string, OrtValue> initializers;
  std::optional<OrtCUDAProviderOptionsV2> cuda;
};

struct OrtRunOptions {
  std::atomic<bool> terminates = false;
  int verbosity = 0;
  int severity = -1;
  std::string tag;
  std::map<std::string, std::string> entries;
};
