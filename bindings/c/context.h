#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "bindings/c/description.h"
#include "bindings/c/profile.h"
#include "bindings/c/scaling.h"
#include "bindings/c/status.h"
#include "format/disassembler.h"
#include "format/error.h"
#include "vm/context.h"

struct vmx_context {
  /// The outputs of one run. A tensor without a dtype is not there to be had.
  struct Results {
    std::vector<vmx::Output> outputs;
    std::vector<DLTensor> tensors;
  };

  vmx_context(std::shared_ptr<const vmx::capi::DescribedProgram> owner, size_t function);

  std::shared_ptr<const vmx::capi::DescribedProgram> program;
  const vmx_function_info& info;
  vmx::Context vm;
  std::vector<vmx::TensorView> inputs;
  std::vector<const DLTensor*> namedInputs;
  Results latest;
  Results pending;  // of the run in progress, whose inputs may point into `latest`
  std::optional<vmx::capi::ProfileSnapshot> profile;
  std::optional<vmx::capi::ScalingSnapshot> scaling;
  std::atomic<bool> isInUse = false;
};

namespace vmx::capi {

/// Holds a context for one call, so that a second thread gets an error and corrupts nothing.
class ExclusiveUse {
 public:
  explicit ExclusiveUse(vmx_context* context);
  ExclusiveUse(const ExclusiveUse&) = delete;
  ExclusiveUse& operator=(const ExclusiveUse&) = delete;
  ~ExclusiveUse() { context_->isInUse.store(false, std::memory_order_release); }

 private:
  vmx_context* context_;
};

vmx_status* withContext(vmx_context* context, const auto& body) noexcept {
  return guarded([&] {
    const ExclusiveUse use(context);
    body();
  });
}

/// The position of the first item called `name`. Fails with a list of the names if there is none.
size_t indexOf(const auto& items, std::string_view name, const char* noun) {
  for (size_t i = 0; i < items.size(); ++i) {
    if (items[i]->name == name) return i;
  }
  throw UserError(ErrorKind::InvalidArgument, "the model has no {} '{}'; it has {}", noun, name, listNames(items));
}

}  // namespace vmx::capi
