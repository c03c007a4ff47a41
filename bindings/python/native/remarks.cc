#include "bindings/python/native/remarks.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <string>

#include "bindings/python/native/errors.h"

namespace vmx::python {
namespace {

nanobind::tuple tupleOfTexts(const std::vector<std::string>& strings) {
  nanobind::list texts;
  for (const std::string& string : strings) texts.append(textOf(string));
  return nanobind::tuple(texts);
}

nanobind::list fieldsOf(const Remarks& remarks) {
  nanobind::list fields;
  for (const Remark& remark : remarks.list) {
    fields.append(nanobind::make_tuple(textOf(remark.function), textOf(remark.device), tupleOfTexts(remark.nodes),
                                       textOf(remark.operation), textOf(remark.kernel), tupleOfTexts(remark.reasons),
                                       remark.isFallback));
  }
  return fields;
}

std::string remarkText(const std::string& function, const std::string& device, const std::vector<std::string>& nodes,
                       const std::string& operation, const std::string& kernel, const std::vector<std::string>& reasons,
                       bool isFallback) {
  return Remark{function, device, nodes, operation, kernel, reasons, isFallback}.text();
}

}  // namespace

void bindRemarks(nanobind::module_& module) {
  nanobind::class_<Remarks>(module, "Remarks").def(nanobind::init()).def("fields", fieldsOf);
  module.def("remark_text", remarkText);
}

}  // namespace vmx::python
