// What belongs to the whole process and to no handle.

#include "bindings/c/status.h"
#include "format/error.h"
#include "vm/log.h"

const char* vmx_version() { return VMX_VERSION; }

uint32_t vmx_api_version() { return VMX_API_VERSION; }

vmx_status* vmx_set_log_callback(vmx_log_level level, vmx_log_callback callback, void* user) {
  return vmx::capi::guarded([&] {
    if (static_cast<unsigned>(level) > VMX_LOG_ERROR) {
      throw vmx::UserError(vmx::ErrorKind::InvalidArgument, "{} is not a log level", static_cast<int>(level));
    }
    const vmx::LogHandler handler = [=](vmx::LogLevel severity, const std::string& message) {
      callback(user, static_cast<vmx_log_level>(severity), message.c_str());
    };
    vmx::setLogHandler(static_cast<vmx::LogLevel>(level), callback == nullptr ? nullptr : handler);
  });
}
