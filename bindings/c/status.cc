#include "bindings/c/status.h"

#include <filesystem>
#include <new>
#include <string>

#include "format/error.h"
#include "format/printable.h"

struct vmx_status {
  vmx_code code;
  std::string message;
};

namespace vmx::capi {
namespace {

// For when not even a status can be allocated. The message is short enough to need no memory either.
vmx_status outOfMemory{VMX_OUT_OF_MEMORY, "out of memory"};

vmx_code codeOf(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::InvalidArgument: return VMX_INVALID_ARGUMENT;
    case ErrorKind::InvalidModel: return VMX_INVALID_MODEL;
    case ErrorKind::Unsupported: return VMX_UNSUPPORTED;
    case ErrorKind::Io: return VMX_IO_ERROR;
    case ErrorKind::OutOfMemory: return VMX_OUT_OF_MEMORY;
    case ErrorKind::Cancelled: return VMX_CANCELLED;
    case ErrorKind::OperatorFailed: return VMX_OPERATOR_FAILED;
  }
  return VMX_INTERNAL_ERROR;
}

vmx_status describeException() {
  try {
    throw;
  } catch (const UserError& error) {
    return {codeOf(error.kind()), error.what()};
  } catch (const InternalError& error) {
    return {VMX_INTERNAL_ERROR, error.what()};
  } catch (const std::bad_alloc&) {
    return outOfMemory;
  } catch (const std::filesystem::filesystem_error& error) {
    return {VMX_IO_ERROR, error.what()};
  } catch (const std::exception& error) {
    return {VMX_INTERNAL_ERROR, InternalError("{}", error.what()).what()};
  } catch (...) {
    return {VMX_INTERNAL_ERROR, "an exception of an unknown type reached the C API"};
  }
}

}  // namespace

vmx_status* currentStatus() noexcept {
  try {
    const vmx_status status = describeException();
    return new vmx_status{status.code, printableMessage(status.message)};
  } catch (const std::bad_alloc&) {
    return &outOfMemory;
  }
}

void failNull(const char* parameter) {
  throw UserError(ErrorKind::InvalidArgument, "the argument '{}' is null", parameter);
}

}  // namespace vmx::capi

vmx_code vmx_status_code(const vmx_status* status) { return status == nullptr ? VMX_OK : status->code; }

const char* vmx_status_message(const vmx_status* status) { return status == nullptr ? "" : status->message.c_str(); }

void vmx_status_free(vmx_status* status) {
  if (status != &vmx::capi::outOfMemory) delete status;
}
