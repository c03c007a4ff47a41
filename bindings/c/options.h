#pragma once

#include "bindings/c/operators.h"
#include "bindings/c/remarks.h"
#include "compiler/options.h"
#include "vm/program.h"

struct vmx_options {
  /// Both refer to this object, and the first to `remarks`.
  vmx::CompileOptions forCompiling(vmx::capi::RemarkReporter& remarks) const;
  vmx::LoadOptions forLoading() const;

  vmx::CompileOptions compile = {.targets = {}};
  vmx::capi::OperatorSet operators;
  vmx::capi::RemarkCallback onRemark;
  bool verify = false;
  std::optional<int> cudaDevice;
};

namespace vmx::capi {

/// The defaults for null.
const vmx_options& optionsOf(const vmx_options* options);

}  // namespace vmx::capi
