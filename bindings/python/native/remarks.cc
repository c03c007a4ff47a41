#include "bindings/python/native/remarks.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <string>

#include "bindings/python/native/errors.h"
#include "bindings/python/native/gil.h"

namespace vmx::python {
namespace {

nanobind::tuple tupleOfTexts(const std::vector<std::string>& strings) {
  nanobind::list texts;
  for (const std::string& string : strings) texts.append(textOf(string));
  return nanobind::tuple(texts);
}

void append(void* list, const vmx_remark* plain) {
  const Remark remark = Remark::copyOf(*plain);
  const WithGil gil;
  nanobind::borrow<nanobind::list>(static_cast<PyObject*>(list))
      .append(nanobind::make_tuple(textOf(remark.function), textOf(remark.device), tupleOfTexts(remark.nodes),
                                   textOf(remark.operation), textOf(remark.kernel), tupleOfTexts(remark.reasons),
                                   remark.isFallback));
}

std::string remarkText(const std::string& function, const std::string& device, const std::vector<std::string>& nodes,
                       const std::string& operation, const std::string& kernel, const std::vector<std::string>& reasons,
                       bool isFallback) {
  return Remark{function, device, nodes, operation, kernel, reasons, isFallback}.text();
}

}  // namespace

void collectRemarks(Options& options, const nanobind::list& remarks) { options.setRemarks(append, remarks.ptr()); }

void bindRemarks(nanobind::module_& module) { module.def("remark_text", remarkText); }

}  // namespace vmx::python
