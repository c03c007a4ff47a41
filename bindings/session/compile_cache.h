#pragma once

#include <memory>

#include "bindings/c/options.h"
#include "bindings/session/onnx_source.h"

namespace vmx::capi {

/// Maps the program from a bounded folder of compiled models, and compiles it into there first if it must. Without a
/// folder that works, it compiles in memory. `isLate` says that the model's files may have changed since its digest.
std::shared_ptr<const Program> loadThroughCache(OnnxSource& model, const vmx_options& options, bool isLate);

}  // namespace vmx::capi
