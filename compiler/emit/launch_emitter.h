#pragma once

#include "compiler/emit/module.h"
#include "compiler/emit/size_emitter.h"

namespace vmx::compiler {

/// Writes the bytecode that runs kernels. In a CUDA function, the application's operators run on the host, between
/// copies.
class LaunchEmitter {
 public:
  using Buffers = std::vector<Assembler::Buffer>;

  LaunchEmitter(Graph& graph, Module& module, Assembler& assembler, SizeEmitter& sizes);

  /// `buffers` runs parallel to the launch's.
  void emit(const Launch& launch, const Buffers& buffers);
  /// For Infer and Invoke. `buffers` has the operands and then the results.
  void emitExternal(const Op& op, const Buffers& buffers);

 private:
  void emitStages(const Launch& launch, const std::vector<Stage>& stages, const Buffers& buffers);
  Buffers withCommonMemory(Buffers buffers, Dim bytes);
  void emitGemm(uint32_t site, const Stage& stage, const Buffers& buffers);
  /// Runs `work` on buffers of the host. It fills those that `isResult` picks, and reads the others.
  void onHost(const Launch& site, const Buffers& buffers, const std::function<bool(size_t)>& isResult,
              const std::function<void(const Buffers&)>& work);

  Graph& graph_;
  Module& module_;
  Assembler& assembler_;
  SizeEmitter& sizes_;
  StageContext context_;
  /// One region serves all launches that ask for common memory.
  std::optional<uint32_t> commonRegion_;
};

}  // namespace vmx::compiler
