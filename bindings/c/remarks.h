#pragma once

#include <cstddef>
#include <set>
#include <string>

#include "bindings/c/vmx.h"
#include "compiler/remark.h"

namespace vmx::capi {

struct RemarkCallback {
  vmx_remark_callback function = nullptr;
  void* user = nullptr;
};

/// Hands the remarks of one compile to the application's callback and to the log. Fallbacks are warnings, but for those
/// that repeat an earlier one or come after several, which are only counted.
class RemarkReporter {
 public:
  static constexpr size_t kMaxWarnings = 5;

  explicit RemarkReporter(RemarkCallback callback) : callback_(callback) {}

  void report(const Remark& remark);
  /// Warns of the number of fallbacks that got no warning of their own.
  void finish() const;

 private:
  bool deservesWarning(const Remark& remark);

  RemarkCallback callback_;
  std::set<std::string> warnedOf_;
  size_t quietFallbacks_ = 0;
};

}  // namespace vmx::capi
