#pragma once

#include <span>
#include <vector>

#include "bindings/c/vmx.h"
#include "vm/context.h"

namespace vmx::capi {

/// The scaling model of a context's latest dry run, as the C API's structs. It points into the context's program.
class ScalingSnapshot {
 public:
  explicit ScalingSnapshot(const Context& context);
  ScalingSnapshot(const ScalingSnapshot&) = delete;
  ScalingSnapshot& operator=(const ScalingSnapshot&) = delete;
  ~ScalingSnapshot() = default;

  std::span<const vmx_scaling_entry* const> entries() const { return pointers_; }

 private:
  std::vector<std::vector<const char*>> nodes_;
  std::vector<vmx_scaling_entry> entries_;
  std::vector<const vmx_scaling_entry*> pointers_;
};

}  // namespace vmx::capi
