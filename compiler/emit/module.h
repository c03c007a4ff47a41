#pragma once

#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "compiler/ir/blob.h"
#include "compiler/kernel/element_reader.h"
#include "compiler/kernel/stage.h"
#include "compiler/target/target.h"
#include "format/resident_program.h"
#include "format/writer.h"

namespace vmx::compiler {

/// An executable short of its machine code: the tables that bytecode refers to, with each entry stored once. The
/// graphs of its functions must last until its kernels are compiled.
class Module {
 public:
  fb::ExecutableT executable;
  ExprPool pool;

  uint32_t addKernel(const Target& target, const Launch& launch, const Stage& stage, ShapeScope& scope);
  uint32_t addSite(const Launch& launch, bool continues);
  uint32_t addMessage(const std::vector<std::string>& parts);
  uint32_t addExternal(const std::shared_ptr<const fb::ExternalT>& use);
  uint32_t addWeight(const Blob& data);

  std::vector<Kernel> kernels(const Target& target) const;
  std::vector<Bytes> weights() const;

  /// Copies the weights that still lie in the model's files.
  void detachWeights();

  /// Compiles the kernels, which are all the target's, for this process. With `dumpFolder`, their LLVM IR goes there.
  ResidentProgram load(const Target& target, const std::filesystem::path& dumpFolder = {}) const;

 private:
  std::vector<Kernel> kernels_;  // beside those of `executable`
  std::vector<Blob> weights_;
  std::map<std::shared_ptr<const fb::ExternalT>, uint32_t> externalNumbers_;
  std::unordered_multimap<size_t, uint32_t> weightNumbers_;  // by a hash of some of their bytes
  std::map<std::vector<std::string>, uint32_t> messageNumbers_;
};

}  // namespace vmx::compiler
