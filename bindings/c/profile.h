#pragma once

#include <deque>
#include <span>
#include <string>
#include <vector>

#include "bindings/c/vmx.h"
#include "vm/context.h"

namespace vmx::capi {

/// A context's profile at one moment, as the C API's structs.
class ProfileSnapshot {
 public:
  explicit ProfileSnapshot(const Context& context);
  ProfileSnapshot(const ProfileSnapshot&) = delete;
  ProfileSnapshot& operator=(const ProfileSnapshot&) = delete;
  ~ProfileSnapshot() = default;

  std::span<const vmx_profile_entry* const> entries() const { return pointers_; }

 private:
  void add(const SiteProfile& cost, std::string kernel, std::vector<const char*> nodes,
           std::vector<const char*> composites);

  std::deque<std::string> kernels_;
  std::deque<std::vector<const char*>> lists_;
  std::deque<std::vector<vmx_profile_span>> spans_;
  std::deque<vmx_profile_entry> entries_;
  std::vector<const vmx_profile_entry*> pointers_;
};

}  // namespace vmx::capi
