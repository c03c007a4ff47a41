#include "bindings/python/native/errors.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <utility>

#include "bindings/c/vmx.hpp"
#include "bindings/python/native/gil.h"

namespace vmx::python {
namespace {

namespace nb = nanobind;

// A plain pointer, because a thread may end after the interpreter has.
thread_local PyObject* heldException = nullptr;

void translate(const std::exception_ptr& exception, void* /*payload*/) {
  try {
    std::rethrow_exception(exception);
  } catch (const Error& error) {
    const nb::object cause = heldException == nullptr ? nb::none() : nb::steal(std::exchange(heldException, nullptr));
    const nb::object raised = nb::module_::import_("vmx._errors")
                                  .attr("exception_for")(static_cast<int>(error.code()), textOf(error.what()), cause);
    PyErr_SetObject(raised.type().ptr(), raised.ptr());
  }
}

}  // namespace

void registerErrors() { nb::register_exception_translator(translate); }

void holdException(const nb::python_error& error) {
  Py_DecRef(std::exchange(heldException, error.value().inc_ref().ptr()));
}

void raiseRefusal(std::string_view message, const nb::python_error& error) {
  nb::module_::import_("vmx._errors").attr("refuse")(textOf(message), error.value());
  __builtin_unreachable();  // `refuse` always raises
}

bool isInterrupted() {
  if (syscall(SYS_gettid) != getpid()) return false;  // glibc 2.28 has no gettid
  const WithGil gil;
  if (PyErr_CheckSignals() == 0) return false;
  holdException(nb::python_error());
  return true;
}

nb::str textOf(std::string_view bytes) {
  return nb::steal<nb::str>(
      PyUnicode_DecodeUTF8(bytes.data(), static_cast<Py_ssize_t>(bytes.size()), "backslashreplace"));
}

}  // namespace vmx::python
