#include "bindings/c/remarks.h"

#include <fmt/format.h>

#include <cstdio>
#include <span>

#include "bindings/c/c_strings.h"
#include "format/disassembler.h"
#include "format/printable.h"
#include "vm/log.h"

namespace vmx::capi {
namespace {

std::string headlineOf(const vmx_remark& remark) {
  return fmt::format("{} in {} on {}: {}{}", remark.operation, remark.function, remark.device, remark.kernel,
                     remark.is_fallback ? " (a fallback, which may be many times slower than a tuned kernel)" : "");
}

std::string textOf(const vmx_remark& remark) {
  std::string text = printable(headlineOf(remark));
  if (remark.node_count > 0) {
    text += "\n  nodes: " + printable(fmt::to_string(fmt::join(std::span(remark.nodes, remark.node_count), ", ")));
  }
  for (const char* reason : std::span(remark.reasons, remark.reason_count)) text += "\n  why: " + printable(reason);
  return text;
}

}  // namespace

void RemarkReporter::report(const Remark& remark) {
  const std::vector<const char*> nodes = cStringsOf(remark.nodes);
  const std::vector<const char*> reasons = cStringsOf(remark.reasons);
  const vmx_remark plain = {.function = remark.function.c_str(),
                            .device = remark.device.c_str(),
                            .node_count = nodes.size(),
                            .nodes = nodes.data(),
                            .operation = remark.operation.c_str(),
                            .kernel = remark.kernel.c_str(),
                            .reason_count = reasons.size(),
                            .reasons = reasons.data(),
                            .is_fallback = remark.isFallback};
  if (callback_.function != nullptr) callback_.function(callback_.user, &plain);

  const LogLevel level = deservesWarning(remark) ? LogLevel::Warning : LogLevel::Debug;
  if (remark.isFallback && level != LogLevel::Warning) ++quietFallbacks_;
  if (!isLogged(level)) return;
  std::string line = headlineOf(plain);
  if (!nodes.empty()) line += "; nodes: " + describeSite({}, remark.nodes);
  for (const std::string& reason : remark.reasons) line += "; why: " + reason;
  logText(level, line);
}

bool RemarkReporter::deservesWarning(const Remark& remark) {
  if (!remark.isFallback || warnedOf_.size() == kMaxWarnings) return false;
  return warnedOf_.insert(fmt::format("{}\n{}\n{}", remark.device, remark.operation, fmt::join(remark.reasons, "\n")))
      .second;
}

void RemarkReporter::finish() const {
  if (quietFallbacks_ == 0) return;
  log(LogLevel::Warning, "{} more operation{} got a fallback; vm-compile --explain lists them all", quietFallbacks_,
      quietFallbacks_ == 1 ? "" : "s");
}

}  // namespace vmx::capi

size_t vmx_remark_text(const vmx_remark* remark, char* buffer, size_t size) {
  if (buffer == nullptr) size = 0;
  if (size > 0) *buffer = '\0';
  try {
    return remark == nullptr ? 0 : std::snprintf(buffer, size, "%s", vmx::capi::textOf(*remark).c_str());
  } catch (const std::exception&) {
    return 0;
  }
}
