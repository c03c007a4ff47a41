#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "compiler/kernel/element_reader.h"
#include "compiler/kernel/stage.h"
#include "compiler/passes/passes.h"
#include "format/resident_program.h"
#include "format/vmx_generated.h"

namespace vmx::compiler {

/// Machine code for kernels, as it goes into a file.
struct CodeImage {
  std::string target;
  std::vector<std::byte> bytes;
  std::vector<uint64_t> entries;  // where each kernel starts, if the code is called by address
};

/// The kernel that serves a spec, in the words of a Remark.
struct KernelChoice {
  std::string kernel;
  std::vector<std::string> reasons;
  bool isGeneralNest = false;
};

/// All that the compiler knows of a kind of device. Its members come in the order in which a compile uses them.
class Target {
 public:
  virtual ~Target() = default;

  virtual fb::Device device() const = 0;
  /// Tells it from the file's other targets of that device.
  virtual uint8_t codeSet() const { return 0; }
  /// Whether its memory is apart from the host's. All stages of a launch then share their scratch.
  virtual bool hasOwnMemory() const = 0;

  /// Selects a kernel for each matmul and convolution, lays out the values between them and packs the weights.
  virtual void lower(const PassRunner& run) const = 0;
  /// The first step of that, which is all that a graph needs to run.
  virtual void selectKernels(Graph& graph) const = 0;

  /// Whether the launch `next` can take the result of the last of `pipeline` as it is made, so that it is never stored.
  virtual bool canExtendPipeline(std::span<const Launch> /*pipeline*/, const Launch& /*next*/) const { return false; }
  /// Whether the matmuls of a loop with so many bytes of weights become cells.
  virtual bool hasCellsFor(size_t /*weightBytes*/) const { return false; }
  /// The buffers whose place the result may take.
  virtual std::vector<int> replaceableBuffers(const KernelSpec& /*spec*/) const { return {}; }
  virtual std::vector<Stage> plan(const KernelSpec& spec, const PlanContext& context) const = 0;
  virtual KernelChoice describe(const KernelSpec& spec, const PlanContext& context) const = 0;
  /// Fills in what the VM must know of this target's kernel of that number.
  virtual void describeKernel(const Stage& /*stage*/, size_t /*number*/, fb::KernelT& /*entry*/) const {}

  // With `dumpFolder`, these write the optimised LLVM IR there.
  virtual std::vector<CodeImage> build(const std::vector<Kernel>& kernels,
                                       const std::filesystem::path& dumpFolder) const = 0;
  /// Compiles the kernels for this process, and gives what must live as long as the program.
  virtual std::shared_ptr<const void> load(const std::vector<Kernel>& kernels, const std::filesystem::path& dumpFolder,
                                           ResidentProgram& program) const = 0;
};

}  // namespace vmx::compiler
