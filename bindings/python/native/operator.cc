#include "bindings/python/native/operator.h"

#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <span>

#include "bindings/python/native/arrays.h"
#include "bindings/python/native/errors.h"
#include "bindings/python/native/gil.h"

namespace vmx::python {
namespace {

nb::object valueOf(const vmx_attribute& attribute) {
  nb::list values;
  for (size_t i = 0; i < attribute.count; ++i) {
    switch (attribute.kind) {
      case VMX_ATTRIBUTE_INT:
      case VMX_ATTRIBUTE_INTS: values.append(attribute.ints[i]); break;
      case VMX_ATTRIBUTE_FLOAT:
      case VMX_ATTRIBUTE_FLOATS: values.append(attribute.floats[i]); break;
      case VMX_ATTRIBUTE_STRING:
      case VMX_ATTRIBUTE_STRINGS: values.append(textOf(attribute.strings[i])); break;
    }
  }
  if (attribute.kind < VMX_ATTRIBUTE_INTS && attribute.count == 1) return values[0];
  return values;
}

nb::tuple describe(const vmx_node& node) {
  nb::dict attributes;
  for (const vmx_attribute& attribute : std::span(node.attributes, node.attribute_count)) {
    attributes[textOf(attribute.name)] = valueOf(attribute);
  }
  return nb::make_tuple(textOf(node.name), attributes, node.output_count);
}

nb::list arraysOf(std::span<const DLTensor> tensors, bool withElements) {
  nb::list arrays;
  for (const DLTensor& tensor : tensors)
    arrays.append(tensor.dtype.bits == 0 ? nb::none() : copyToNumpy(tensor, withElements));
  return arrays;
}

class PythonOperator final : public Operator {
 public:
  explicit PythonOperator(nb::object bridge) : bridge_(std::move(bridge)) {}
  PythonOperator(const PythonOperator&) = delete;
  PythonOperator& operator=(const PythonOperator&) = delete;

  ~PythonOperator() override {
    const WithGil gil;
    bridge_.reset();
  }

  void inferTypes(const vmx_node& node, const vmx_type* inputs, vmx_type* outputs) const override {
    callPython([&] {
      nb::list types;
      for (const vmx_type& input : std::span(inputs, node.input_count)) {
        types.append(nb::make_tuple(input.dtype.bits == 0 ? nb::none() : numpyDtype(input.dtype), input.rank));
      }
      const auto results =
          nb::cast<std::vector<std::pair<std::string, int32_t>>>(call("infer_types", describe(node), types));
      for (size_t i = 0; i < node.output_count; ++i) {
        outputs[i] = {vmx_dtype_from_name(results.at(i).first.c_str()), results[i].second};
      }
    });
  }

  void inferShapes(const vmx_node& node, const DLTensor* inputs, int64_t* const* shapes) const override {
    callPython([&] {
      const auto results = nb::cast<std::vector<std::vector<int64_t>>>(
          call("infer_shapes", describe(node), arraysOf({inputs, node.input_count}, true)));
      for (size_t i = 0; i < node.output_count; ++i) {
        if (std::ssize(results.at(i)) != node.output_types[i].rank) {
          throw std::runtime_error("output " + std::to_string(i) + " has rank " +
                                   std::to_string(node.output_types[i].rank) + ", but got a shape of rank " +
                                   std::to_string(results[i].size()));
        }
        std::ranges::copy(results[i], shapes[i]);
      }
    });
  }

  void compute(const vmx_node& node, const DLTensor* inputs, const DLTensor* outputs) const override {
    callPython([&] {
      const nb::list results = arraysOf({outputs, node.output_count}, false);
      call("compute", describe(node), arraysOf({inputs, node.input_count}, true), results);
      for (size_t i = 0; i < node.output_count; ++i) copyFromNumpy(results[i], outputs[i]);
    });
  }

 private:
  // Python code gives up the GIL and asks for it again as it runs.
  nb::object call(const char* method, const auto&... arguments) const {
    const nb::object function = bridge_.attr(method);
    const nb::tuple list = nb::make_tuple(arguments...);
    PyObject* result = nullptr;
    parkAtShutdown([&] { result = PyObject_CallObject(function.ptr(), list.ptr()); });
    if (result == nullptr) nb::raise_python_error();
    return nb::steal(result);
  }

  static void callPython(const auto& body) {
    const WithGil gil;
    try {
      body();
    } catch (const nb::python_error& error) {
      holdException(error);
      throw std::runtime_error(nb::repr(error.value()).c_str());
    }
  }

  nb::object bridge_;
};

}  // namespace

std::unique_ptr<Operator> makeOperator(nb::object bridge) {
  return std::make_unique<PythonOperator>(std::move(bridge));
}

}  // namespace vmx::python
