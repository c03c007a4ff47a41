#pragma once

#include <nanobind/nanobind.h>

#include <vector>

#include "bindings/c/vmx.hpp"

namespace vmx::python {

/// Filled during a compile, without the GIL.
struct Remarks {
  std::vector<Remark> list;
};

void bindRemarks(nanobind::module_& module);

}  // namespace vmx::python
