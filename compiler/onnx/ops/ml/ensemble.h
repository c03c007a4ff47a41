#pragma once

#include "compiler/onnx/node.h"

namespace vmx::compiler {

/// Decision trees, as every opset of ai.onnx.ml means them.
struct Ensemble {
  /// In the order of TreeEnsemble's numbers for them.
  enum class Test : uint8_t { AtMost, Less, AtLeast, Greater, Equal, Unequal, Member, Leaf };

  struct Weight {
    int64_t target = 0;
    double value = 0;
  };

  struct Vertex {
    Test test = Test::Leaf;
    bool passesNan = false;
    int64_t feature = 0;
    double threshold = 0;
    /// Positions in `vertices`.
    size_t ifTrue = 0;
    size_t ifFalse = 0;
    std::vector<double> members;
    std::vector<Weight> weights;
  };

  std::vector<Vertex> vertices;
  std::vector<size_t> roots;
  int64_t targets = 1;
  ScalarOp combine = ScalarOp::Add;
};

/// The combined weights of the leaves that each row of x reaches, as float64 [rows, targets]. It is 0 for a target that
/// none has a weight for. Fails if the trees have a cycle, or a feature or a target that does not exist.
Value evaluateEnsemble(const Node& node, const Ensemble& ensemble, Value x);

}  // namespace vmx::compiler
