#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "format/reader.h"
#include "format/resident_program.h"
#include "vm/cpu/image.h"
#include "vm/operator.h"

namespace vmx {

namespace cuda {
class Image;
struct ModuleCode;
}  // namespace cuda

struct LoadOptions {
  /// Also checks the weights against their checksum, which reads them all.
  bool verifyWeights = false;
  OperatorResolver operators;
  /// The ordinal of the GPU to run on; without one, the CPU.
  std::optional<int> cudaDevice;
};

/// A verified executable that is ready to run. It never changes, so any number of threads may share it.
/// The constructors throw UserError.
class Program {
 public:
  /// Maps a .vmx file.
  explicit Program(const std::filesystem::path& path, const LoadOptions& options = {});
  /// Copies the bytes of a .vmx file.
  explicit Program(Bytes bytes, const LoadOptions& options = {});
  explicit Program(ResidentProgram resident, const LoadOptions& options = {});

  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;
  ~Program();

  const fb::ExecutableT& executable() const { return file_ ? file_->executable() : residentExecutable_; }
  /// Those of the executable's functions that are for the program's device.
  const std::vector<const fb::FunctionT*>& functions() const { return functions_; }
  /// The target of the code in use; "native" for a resident program on the CPU.
  const std::string& target() const { return target_; }
  /// Null on the CPU.
  const cuda::Image* cuda() const { return cuda_.get(); }

  /// One for each of the executable's kernels; null for one that is not the CPU's.
  std::span<const KernelFunction> kernels() const { return kernels_; }
  /// Its address on the program's device.
  const void* weight(size_t index) const { return weights_[index]; }
  const ExternalOperator& external(size_t index) const { return *externals_[index]; }

 private:
  void loadFile(const ExecutableFile& file, const LoadOptions& options);
  void chooseFunctions(const LoadOptions& options);
  void finishLoading(const std::vector<cuda::ModuleCode>& code, const LoadOptions& options);
  void resolveExternals(const OperatorResolver& resolve);

  std::optional<ExecutableFile> file_;
  fb::ExecutableT residentExecutable_;
  std::shared_ptr<const void> residentOwner_;
  std::vector<const fb::FunctionT*> functions_;
  std::string target_;
  CpuImage image_;
  std::unique_ptr<const cuda::Image> cuda_;
  std::vector<KernelFunction> kernels_;
  std::vector<const void*> weights_;
  std::vector<std::unique_ptr<ExternalOperator>> externals_;
};

}  // namespace vmx
