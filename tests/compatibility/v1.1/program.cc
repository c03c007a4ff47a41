// An application that uses sessions and remarks. It runs in its own folder, and takes a path that it may write to.

#include <iostream>
#include <stdexcept>
#include <vmx.hpp>

static void expect(bool holds, const char* what) {
  if (!holds) throw std::runtime_error(what);
}

int main(int, char** arguments) {
  const std::vector<float> x = {1, 2, 3};
  const float factor = 10;
  vmx::Options options;
  options.setThreads(1).setExactReshape(true).setShape("y", {"m"}).setInitializer("factor", vmx::View(&factor, {1}));
  const vmx::Session session("scale.onnxtxt", options);
  const std::vector<vmx::Value> outputs =
      session.run({{"x", vmx::View(x.data(), {3})}, {"y", vmx::View(x.data(), {2})}});
  expect(outputs[0].kind() == VMX_VALUE_TENSOR && outputs[0].tensor().data<float>()[2] == 30, "scaled");
  expect(outputs[1][0].shape[0] == 2, "negated");
  expect(std::string(session.metadata().graph_name) == "scale", "metadata");

  std::vector<vmx::Remark> remarks;
  vmx::compile("../v1/affine.onnxtxt", arguments[1], vmx::Options().collectRemarks(remarks));
  expect(remarks.size() == 1 && remarks[0].operation == "matmul" && !remarks[0].text().empty(), "remarks");
  std::cout << "done\n";
}
