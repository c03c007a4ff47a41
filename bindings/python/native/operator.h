#pragma once

#include <nanobind/nanobind.h>

#include <memory>

#include "bindings/c/vmx.hpp"

namespace vmx::python {

/// Calls a vmx._operators.Bridge. It hands Python copies of the tensors, since an array may outlive the call, if only
/// in a traceback.
std::unique_ptr<Operator> makeOperator(nanobind::object bridge);

}  // namespace vmx::python
