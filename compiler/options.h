#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/precision.h"
#include "compiler/remark.h"
#include "format/dtype.h"
#include "format/vmx_generated.h"

namespace vmx {

/// An ONNX model, binary or text: a file, or bytes that outlive the call which takes them.
struct ModelSource {
  std::filesystem::path path;  // with `bytes`, only the place that external data lies beside; may then be empty
  std::optional<std::span<const std::byte>> bytes;
  std::string function = "main";  // its name in the program
};

/// The sizes that a named dimension may take, both ends included.
struct DimRange {
  int64_t min = 0;
  int64_t max = 0;
  /// It is no mistake if the model has no such dimension.
  bool isOptional = false;
};

/// A tensor in row-major order that replaces an initializer.
struct GivenTensor {
  DType dtype = DType::None;
  std::vector<int64_t> shape;
  std::shared_ptr<const std::vector<std::byte>> bytes;
};

/// Says whether the application supplies the operator that `use` names, and if so gives `use.outputs`, which comes with
/// one entry for each of the node's outputs, their dtypes and ranks. It may throw UserError.
struct ExternalOperators {
  std::function<bool(std::string_view domain, std::string_view name)> has;
  std::function<void(fb::ExternalT& use)> inferTypes;
};

// These end the message of a run that might succeed if the model were compiled with the option that they name.
inline constexpr std::string_view kIgnoreDimNamesHint = "; if the two may differ, compile with --ignore-dim-names";
inline constexpr std::string_view kExactReshapeHint = "; if a computed 0 or -1 is meant, compile with --exact-reshape";

/// What changes the compiled program must be part of the key in bindings/session/compile_cache.cc.
struct CompileOptions {
  /// "portable", "native", an architecture, a name from format/cpu_targets.h, "cuda", "ptx" or a card such as "sm_90".
  /// A program compiled in process is for CUDA alone if that is among them, and else native.
  std::vector<std::string> targets = {"portable"};
  Precision precision = Precision::Tf32;
  std::map<std::string, DimRange> dims;
  /// Treats every unknown size of every input as its own, whatever it is called.
  bool ignoreDimNames = false;
  /// For inputs by name, the shape that replaces the declared one: a number, a name or "?" for each axis.
  std::map<std::string, std::vector<std::string>> shapes;
  /// The initializers, among those that the model lists as inputs, that each run supplies.
  std::set<std::string> overridden;
  /// By the names of the initializers that they replace. Other names are ignored.
  std::map<std::string, GivenTensor> initializers;
  /// A model with an input of no rank then gives a function that only describes it, and fails every run.
  bool defersRanks = false;
  /// Gives a 0 or -1 in Reshape's target its meaning even where it is computed from the inputs' sizes.
  bool exactReshape = false;
  /// Lets 3x3 convolutions on the CPU use Winograd's algorithms, which are faster and round more.
  bool winograd = true;
  WeightFormat weights = WeightFormat::Exact;
  /// A folder that gets the graph after each pass, the kernel specs and the LLVM IR.
  std::filesystem::path dumpIr;
  /// Files of ONNX text functions, each a pattern to merge into a composite of that name.
  std::vector<std::filesystem::path> composites;
  ExternalOperators externals;
  /// Called as each stage begins, with the share of the work that is done. An exception from it ends the compile.
  std::function<void(std::string_view stage, double done)> progress;
  /// Called for each heavy operation of each function and device, in the order in which they run.
  std::function<void(const Remark&)> remark;
};

}  // namespace vmx
