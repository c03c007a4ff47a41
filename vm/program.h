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

struct LoadOptions {
  /// Also checks the weights against their checksum, which reads them all.
  bool verifyWeights = false;
  OperatorResolver operators;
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
  ~Program() = default;

  const fb::ExecutableT& executable() const { return file_ ? file_->executable() : residentExecutable_; }
  /// The target of the code in use; "native" for a resident program.
  const std::string& target() const { return image_.target; }

  std::span<const KernelFunction> kernels() const { return image_.kernels; }
  const void* weight(size_t index) const { return weights_[index]; }
  const ExternalOperator& external(size_t index) const { return *externals_[index]; }

 private:
  void loadFile(const ExecutableFile& file, const LoadOptions& options);
  void resolveExternals(const OperatorResolver& resolve);

  std::optional<ExecutableFile> file_;
  fb::ExecutableT residentExecutable_;
  std::shared_ptr<const void> residentOwner_;
  CpuImage image_;
  std::vector<const void*> weights_;
  std::vector<std::unique_ptr<ExternalOperator>> externals_;
};

}  // namespace vmx
