// An application written against the C++ API of version 1. It runs in its own folder, and takes a path to write to.

#include <algorithm>
#include <iostream>
#include <vmx.hpp>

namespace {

void expect(bool condition, const char* what) {
  if (!condition) throw std::runtime_error(what);
}

std::vector<float> valuesOf(const vmx::Tensor& tensor) {
  return {tensor.data<float>(), tensor.data<float>() + tensor.size()};
}

class Keep : public vmx::Operator {
  static std::vector<float> kept(const vmx_node& node, const DLTensor& x) {
    std::vector<float> values;
    const float* first = vmx::elements<const float>(x);
    std::copy_if(first, first + vmx::elementCount(x), std::back_inserter(values),
                 [&](float value) { return value > node.attributes[0].floats[0]; });
    return values;
  }

  void inferTypes(const vmx_node&, const vmx_type*, vmx_type* outputs) const override {
    outputs[0] = {vmx::dtypeOf<float>(), 1};
  }

  void inferShapes(const vmx_node& node, const DLTensor* inputs, int64_t* const* shapes) const override {
    shapes[0][0] = static_cast<int64_t>(kept(node, inputs[0]).size());
  }

  void compute(const vmx_node& node, const DLTensor* inputs, const DLTensor* outputs) const override {
    const std::vector<float> values = kept(node, inputs[0]);
    std::copy(values.begin(), values.end(), vmx::elements<float>(outputs[0]));
  }
};

void runAffine(const vmx::Program& program) {
  const std::vector<float> x = {1, 1};
  const std::vector<float> shift = {0, 0, 1};
  const std::vector<vmx::View> inputs = {vmx::View(x.data(), {1, 2}), vmx::View(shift.data(), {1, 3})};
  vmx::Context context(program, "affine");
  context.setThreads(1);
  expect(context.dryRun(inputs).outputs[0].shape() == std::vector<int64_t>{1, 3}, "the planned shape");
  expect(valuesOf(context.run(inputs)[context.findOutput("y")]) == std::vector<float>{11, 22, 34}, "the result");
  try {
    context.runNamed({{"x", inputs[0]}, {"other", inputs[1]}});
    expect(false, "a refusal");
  } catch (const vmx::Error& error) {
    expect(error.code() == VMX_INVALID_ARGUMENT, "the code");
  }
}

}  // namespace

int main(int, char** argv) {
  vmx::compileFunctions({{"affine", "affine.onnxtxt"}}, argv[1],
                        vmx::Options().addTarget("native").setDim("rows", 1, 4));
  runAffine(vmx::Program(argv[1]));
  runAffine(vmx::Program("functions.vmx", vmx::Options().setVerify(true)));

  vmx::Options options;
  options.addOperator("com.example", "Keep", std::make_unique<Keep>());
  vmx::compile("keep.onnxtxt", argv[1], options);
  for (const char* path : {"keep.vmx", static_cast<const char*>(argv[1])}) {
    const std::vector<float> x = {0, -3, 2, -1};
    vmx::Context context{vmx::Program(path, options)};
    expect(valuesOf(context.run({vmx::View(x.data(), {4})})[0]) == std::vector<float>{6, 2}, "the kept values");
  }
  std::cout << "done\n";
}
