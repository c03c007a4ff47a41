#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "bindings/c/vmx.h"
#include "vm/program.h"

namespace vmx::capi {

/// A program, and its signatures and metadata as the C API's structs, which point into it.
class DescribedProgram {
 public:
  explicit DescribedProgram(std::shared_ptr<const Program> program);
  DescribedProgram(const DescribedProgram&) = delete;
  DescribedProgram& operator=(const DescribedProgram&) = delete;
  ~DescribedProgram() = default;

  const std::shared_ptr<const Program>& program() const { return program_; }
  const std::vector<vmx_function_info>& functions() const { return functions_; }
  const vmx_tensor_info* const* initializersOf(size_t function) const { return initializers_[function]; }
  const vmx_metadata& metadata() const { return metadata_; }
  DLDevice device() const { return device_; }

 private:
  const vmx_tensor_info* const* describe(const std::vector<std::unique_ptr<fb::TensorT>>& tensors);

  std::shared_ptr<const Program> program_;
  std::deque<std::vector<vmx_dim>> dims_;
  std::deque<vmx_tensor_info> tensors_;
  std::deque<std::vector<const vmx_tensor_info*>> tensorLists_;
  std::vector<vmx_function_info> functions_;
  std::vector<const vmx_tensor_info* const*> initializers_;
  std::deque<std::vector<vmx_string>> strings_;
  std::vector<const char*> keys_;
  std::vector<const char*> values_;
  vmx_metadata metadata_ = {};
  DLDevice device_ = {kDLCPU, 0};
};

}  // namespace vmx::capi

struct vmx_program {
  std::shared_ptr<const vmx::capi::DescribedProgram> described;
};
