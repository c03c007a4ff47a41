#pragma once

#include <nanobind/nanobind.h>

namespace vmx::python {

void bindSession(nanobind::module_& module);

}  // namespace vmx::python
