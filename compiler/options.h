#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/precision.h"
#include "compiler/remark.h"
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
};

/// Says whether the application supplies the operator that `use` names, and if so gives `use.outputs`, which comes with
/// one entry for each of the node's outputs, their dtypes and ranks. It may throw UserError.
struct ExternalOperators {
  std::function<bool(std::string_view domain, std::string_view name)> has;
  std::function<void(fb::ExternalT& use)> inferTypes;
};

struct CompileOptions {
  /// "portable", "native", an x86-64 level or "cuda". A program compiled in process is for CUDA alone if that is among
  /// them, and else native.
  std::vector<std::string> targets = {"portable"};
  Precision precision = Precision::Tf32;
  std::map<std::string, DimRange> dims;
  /// Treats every unknown size of every input as its own, whatever it is called.
  bool ignoreDimNames = false;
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
