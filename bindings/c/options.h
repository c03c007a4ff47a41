#pragma once

#include "bindings/c/operators.h"
#include "bindings/c/remarks.h"
#include "compiler/options.h"
#include "vm/program.h"

struct vmx_options {
  /// Both refer to this object, and the first to `remarks`.
  vmx::CompileOptions forCompiling(vmx::capi::RemarkReporter& remarks) const;
  vmx::LoadOptions forLoading() const;
  vmx::ModelSource sourceOf(vmx::Bytes model) const {
    return {dataFolder.empty() ? dataFolder : dataFolder / "model", model};
  }
  /// Takes from the environment what was not set.
  void readEnvironment();

  vmx::CompileOptions compile = {.targets = {}};
  vmx::capi::OperatorSet operators;
  vmx::capi::RemarkCallback onRemark;
  bool verify = false;
  std::optional<int> cudaDevice;
  std::filesystem::path dataFolder;

  // For sessions.
  std::optional<std::string> function;
  int threads = 0;
  size_t memoryLimit = 0;
  std::optional<uint64_t> seed;
  bool hasPrecision = false;
  bool hasWeights = false;
  bool hasWinograd = false;
};

namespace vmx::capi {

/// The defaults for null.
const vmx_options& optionsOf(const vmx_options* options);

}  // namespace vmx::capi
