#pragma once

#include <deque>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "bindings/session/signature.h"
#include "vm/tensor.h"

// Between a session's values and a compiled function's tensors.
namespace vmx::capi {

/// The codes of a function's strings.
using StringCodes = std::unordered_map<std::string_view, int64_t>;

/// The strings of one run: the function's, and after them the others that its inputs have.
struct RunStrings {
  std::shared_ptr<const DescribedProgram> owner;
  std::span<const vmx_string> known;
  std::deque<std::string> others;
};

/// Makes the tensors of a run's inputs, and holds those that have to be built.
class InputPacker {
 public:
  InputPacker(std::shared_ptr<const DescribedProgram> program, size_t function, const StringCodes& codes)
      : program_(std::move(program)), function_(function), codes_(codes) {}

  /// Writes the value's tensors to their places among all.
  void pack(const ValueLayout& layout, const vmx_value& value, std::span<TensorView> all);
  const std::shared_ptr<RunStrings>& strings();
  /// Ends a run.
  void clear();

 private:
  TensorView packTensor(const DLTensor& tensor, DLDataType wanted, const char* name);
  TensorView packStrings(const DLTensor& tensor, const char* name);
  void packSequence(const ValueLayout& layout, std::span<const DLTensor> tensors, TensorView* parts);
  TensorView placeholderFor(const ValueLayout& layout);
  /// Zeros that last until clear().
  std::span<int64_t> words(size_t count) { return built_.emplace_back(count); }
  TensorView build(DType dtype, std::span<const int64_t> shape);

  std::shared_ptr<const DescribedProgram> program_;
  size_t function_;
  const StringCodes& codes_;
  StringCodes otherCodes_;
  std::shared_ptr<RunStrings> strings_;
  std::vector<std::vector<int64_t>> built_;
};

/// What vmx_value_free takes.
class OwnedValue : public vmx_value {
 public:
  /// Takes the value's tensors from among all the outputs.
  OwnedValue(const ValueLayout& layout, std::span<Output> all, DLDevice device, InputPacker& packer);
  /// The sequence of all outputs.
  explicit OwnedValue(std::span<Output> all);
  OwnedValue(const OwnedValue&) = delete;
  OwnedValue& operator=(const OwnedValue&) = delete;
  ~OwnedValue() = default;

 private:
  /// All that a plain tensor has no use for.
  struct Rest {
    std::deque<Output> outputs;
    std::vector<DLTensor> tensors;
    std::shared_ptr<RunStrings> strings;
    std::deque<std::vector<vmx_string>> elements;
  };

  DLTensor keep(Output& output, bool holdsStrings, InputPacker& packer);
  void splitSequence(const Output& table);

  Output output_;
  DLTensor tensor_ = {.device = {kDLCPU, 0}};
  std::unique_ptr<Rest> rest_;
};

}  // namespace vmx::capi
