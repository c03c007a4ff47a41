#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>

#include "bindings/session/onnx_source.h"
#include "bindings/session/variant.h"

namespace vmx::capi {

/// A model and its variants. Any number of threads may use it at once.
class Session {
 public:
  /// Of a .vmx or an ONNX model.
  Session(const ModelSource& source, const vmx_options& options);

  Variant& first() const { return *first_; }

  /// Without `names`, the inputs are in the signature's order.
  void run(const char* const* names, std::span<const vmx_value> inputs, const vmx_run_options& options,
           std::span<vmx_value*> outputs);
  size_t dryRun(const char* const* names, std::span<const vmx_value> inputs, vmx_value*& shapes);
  /// The program for tensors that have the names of a compiled function's inputs, or of initializers.
  vmx_program programFor(const char* const* names, std::span<const DLTensor> inputs);
  void trim();

 private:
  static constexpr size_t kMostVariants = 8;

  /// How a variant differs from the first. Inputs are named by their places in the signature.
  struct Key {
    std::map<size_t, int> ranks;
    std::set<size_t> overridden;
    bool ignoresDimNames = false;
    bool reshapesExactly = false;
    friend bool operator==(const Key&, const Key&) = default;
  };

  bool mayNeedVariants() const;
  /// An entry for each input and perhaps for the initializers. `storage` holds them if they have to be rearranged.
  std::span<const vmx_value> inOrder(const char* const* names, std::span<const vmx_value> inputs,
                                     std::vector<vmx_value>& storage) const;
  void noteInput(size_t place, const DLTensor& tensor, Key& key) const;
  Key keyFor(std::span<const vmx_value> inputs) const;
  /// Calls `attempt` with the variant of that key, and again with laxer ones for as long as its failure asks for that.
  void withVariant(Key key, const vmx_run_options& options, const auto& attempt);
  std::shared_ptr<Variant> variantFor(const Key& key, const vmx_run_options& options);
  std::shared_ptr<Variant> compileVariant(const Key& key);

  vmx_options options_;
  std::atomic<uint64_t> seeds_ = 0;
  std::unique_ptr<Variant> first_;
  std::optional<OnnxSource> source_;  // if there may be other variants; only the thread that compiles one uses it
  std::mutex mutex_;
  std::vector<std::pair<Key, std::shared_ptr<Variant>>> others_;  // the latest used last
  std::optional<int> compilingIn_;                                // the fork generation in which a thread compiles
};

}  // namespace vmx::capi
