#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "bindings/c/options.h"
#include "bindings/session/values.h"
#include "vm/context.h"

namespace vmx::capi {

/// One compiled form of a session's model, with the contexts of its runs. Any number of threads may run it at once.
class Variant {
 public:
  /// What must outlive the runs. `seeds` counts the contexts of all variants.
  struct Settings {
    const vmx_options& options;
    std::atomic<uint64_t>& seeds;
  };

  /// Inputs come in the order of `order`, which is the session's signature, or null if this is the first variant.
  Variant(std::shared_ptr<const Program> program, const Settings& settings, const Signature* order);

  const vmx_program& program() const { return program_; }
  const fb::FunctionT& function() const { return *program_.described->program()->functions()[function_]; }
  const Signature& signature() const { return signature_; }

  void run(std::span<const vmx_value> inputs, const vmx_run_options& options, std::span<vmx_value*> outputs);
  /// Returns the bytes of the arena.
  size_t dryRun(std::span<const vmx_value> inputs, vmx_value*& shapes);
  /// Fails as a run on the function's own tensors would, as far as their shapes tell.
  void check(std::span<const TensorView> inputs);
  void trim();

 private:
  struct Runner {
    explicit Runner(const Variant& variant);

    Context context;
    InputPacker packer;
    std::vector<TensorView> inputs;
    std::vector<Output> outputs;
    const vmx_run_options* options = nullptr;  // of the run in progress
  };

  /// Lends `body` an idle runner, or a new one.
  void withRunner(const auto& body);
  void pack(std::span<const vmx_value> inputs, Runner& runner) const;
  void place(const vmx_run_options& options, Runner& runner) const;

  vmx_program program_;
  Settings settings_;
  size_t function_;
  Signature signature_;
  std::vector<size_t> sources_;  // for each of its inputs, the place in the session's order
  StringCodes codes_;
  std::shared_ptr<BlockPool> outputs_ = std::make_shared<BlockPool>();
  std::mutex mutex_;
  std::vector<std::unique_ptr<Runner>> idle_;
};

}  // namespace vmx::capi
