#pragma once

#include "compiler/emit/module.h"
#include "compiler/emit/size_emitter.h"
#include "compiler/target/remarks.h"

namespace vmx::compiler {

/// Writes the bytecode that runs kernels. On a device with its own memory, the application's operators run on the
/// host, between copies.
class LaunchEmitter {
 public:
  using Buffers = std::vector<Assembler::Buffer>;

  LaunchEmitter(Graph& graph, const Target& target, Module& module, Assembler& assembler, SizeEmitter& sizes);

  /// `buffers` runs parallel to the launch's.
  void emit(const Launch& launch, const Buffers& buffers);
  /// For Infer and Invoke. `buffers` has the operands and then the results.
  void emitExternal(const Op& op, const Buffers& buffers);

  /// On the heavy operations that have been emitted.
  const std::vector<Remark>& remarks() const { return remarks_; }

 private:
  void emitStages(const Launch& launch, const std::vector<Stage>& stages, const Buffers& buffers);
  Buffers withCommonMemory(Buffers buffers, Dim bytes);
  void emitGemm(uint32_t site, const Stage& stage, const Buffers& buffers);
  /// Runs `work` on buffers of the host. It fills those that `isResult` picks, and reads the others.
  void onHost(const Launch& site, const Buffers& buffers, const std::function<bool(size_t)>& isResult,
              const std::function<void(const Buffers&)>& work);

  Graph& graph_;
  const Target& target_;
  Module& module_;
  Assembler& assembler_;
  SizeEmitter& sizes_;
  PlanContext context_;
  std::vector<Remark> remarks_;
  /// One region serves all launches that ask for common memory.
  std::optional<uint32_t> commonRegion_;
};

}  // namespace vmx::compiler
