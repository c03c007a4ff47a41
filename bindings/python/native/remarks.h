#pragma once

#include <nanobind/nanobind.h>

#include "bindings/c/vmx.hpp"

namespace vmx::python {

/// Makes compiles append the fields of each remark to a list, which must outlive them.
void collectRemarks(Options& options, const nanobind::list& remarks);

void bindRemarks(nanobind::module_& module);

}  // namespace vmx::python
