// Runs a model with one float32 input of three columns, such as ../scale.onnxtxt, and prints its first output.

#include <iostream>
#include <vector>
#include <vmx.hpp>

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: " << argv[0] << " MODEL\n";
    return 2;
  }
  try {
    const vmx::Program program(argv[1]);
    vmx::Context context(program);
    const std::vector<float> x = {1, 2, 3, 4, 5, 6};
    const std::vector<vmx::Tensor> outputs = context.run({vmx::View(x.data(), {2, 3})});
    for (size_t i = 0; i < outputs[0].size(); ++i) std::cout << outputs[0].data<float>()[i] << '\n';
  } catch (const vmx::Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
