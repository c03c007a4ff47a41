#pragma once

#include <span>
#include <vector>

#include "tests/support/program_builder.h"
#include "vm/context.h"

namespace vmx::test {

template <typename T>
struct Input {
  std::vector<int64_t> shape;
  std::vector<T> values;

  operator TensorView() const { return {std::is_same_v<T, float> ? DType::F32 : DType::I64, shape, values.data()}; }
};

inline Input<float> ones(int64_t rows) { return {{rows, 2}, std::vector<float>(2 * rows, 1)}; }
inline Input<int64_t> scalar(int64_t value) { return {{}, {value}}; }

/// A context with a place for its outputs.
struct Runner {
  explicit Runner(ProgramBuilder builder)
      : context(std::make_shared<Program>(builder.resident())), outputs(context.function().outputs.size()) {}

  /// Returns the first output's elements.
  template <typename T = float>
  std::vector<T> run(const std::vector<TensorView>& inputs = {}) {
    context.run(inputs, outputs);
    if (outputs.empty()) return {};
    return {reinterpret_cast<const T*>(outputs[0].data),
            reinterpret_cast<const T*>(outputs[0].data + outputs[0].bytes)};
  }

  int64_t dryRun(const std::vector<TensorView>& inputs) { return context.dryRun(inputs, outputs); }

  Context context;
  std::vector<Output> outputs;
};

}  // namespace vmx::test
