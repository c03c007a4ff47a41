#pragma once

#include <string>
#include <vector>

namespace vmx {

/// What a target chose for one heavy operation.
struct Remark {
  std::string function;
  std::string device;              // "cpu" or "cuda"
  std::vector<std::string> nodes;  // of the ONNX model, the heavy one first
  std::string operation;           // such as "matmul", "conv" or "attention"
  std::string kernel;              // such as "matmul u8s8"
  /// Why each faster kernel did not apply.
  std::vector<std::string> reasons;
  /// Whether it fell to the general nest, which may be many times slower than a tuned kernel.
  bool isFallback = false;
};

}  // namespace vmx
