#pragma once

#include <nanobind/nanobind.h>

#include <string_view>

namespace vmx::python {

/// Makes a vmx::Error arrive in Python as the class for its code.
void registerErrors();

/// Keeps an exception that a callback must not let unwind through the C API. When the call that made the callback then
/// fails on this thread, the exception is raised again, or becomes the cause of an OperatorError.
void holdException(const nanobind::python_error& error);

/// Raises a vmx.Error with `message` that is also of the type of `error`, which a bad argument has caused.
[[noreturn]] void raiseRefusal(std::string_view message, const nanobind::python_error& error);

/// Runs Python's signal handlers if this is the main thread, and says whether one raised. Needs no GIL.
bool isInterrupted();

/// Names come from the model, which may hold any bytes.
nanobind::str textOf(std::string_view bytes);

}  // namespace vmx::python
