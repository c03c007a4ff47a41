#pragma once

#include <vector>

#include "bindings/python/native/arrays.h"

// A session's values to and from Python: a sequence is a list, a map a dict and nothing None. All of it needs the GIL.
namespace vmx::python {

class InputValues {
 public:
  /// `values` are in the signature's order. In a dry run, a tuple stands for a shape without elements.
  InputValues(const vmx_signature& signature, const nb::list& values, StreamNumber stream, bool isDryRun);

  const std::vector<vmx_value>& get() const { return values_; }

 private:
  vmx_value_kind add(const vmx_value_info& info, nb::handle value, StreamNumber stream, bool isDryRun);

  std::vector<Input> inputs_;
  std::vector<DLTensor> tensors_;
  std::vector<vmx_value> values_;
};

nb::object toPython(const Value& value);

}  // namespace vmx::python
