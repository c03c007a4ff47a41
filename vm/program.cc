#include "vm/program.h"

#include <algorithm>
#include <set>
#include <utility>

#include "format/cuda_abi.h"
#include "format/disassembler.h"
#include "format/error.h"
#include "format/instruction.h"
#include "vm/cuda/image.h"
#include "vm/log.h"

namespace vmx {

Program::Program(const std::filesystem::path& path, const LoadOptions& options) {
  loadFile(file_.emplace(path), options);
}

Program::Program(Bytes bytes, const LoadOptions& options) { loadFile(file_.emplace(bytes), options); }

Program::Program(ResidentProgram resident, const LoadOptions& options)
    : residentExecutable_(readProgram(resident.program)),
      residentOwner_(std::move(resident.owner)),
      image_{.target = "native", .kernels = std::move(resident.kernels)},
      weights_(std::move(resident.weights)) {
  VMX_ASSERT(std::cmp_equal(image_.kernels.size(),
                            std::ranges::count(executable().kernels, fb::Device::Cpu, &fb::KernelT::device)));
  VMX_ASSERT(weights_.size() == executable().weights.size());
  chooseFunctions(options);
  std::vector<cuda::ModuleCode> code;
  for (const std::string& text : resident.ptx)
    code.push_back({std::string(kCudaTarget), std::as_bytes(std::span(text))});
  finishLoading(code, options);
}

Program::~Program() = default;

void Program::loadFile(const ExecutableFile& file, const LoadOptions& options) {
  if (options.verifyWeights) file.verifyWeights();
  const bool runsOnCpu = std::ranges::count(executable().functions, fb::Device::Cpu, &fb::FunctionT::device) != 0;
  if (!options.cudaDevice && runsOnCpu) image_ = loadCpuImage(file);
  chooseFunctions(options);
  for (const fb::Weight& entry : executable().weights) weights_.push_back(file.weight(entry).data());
  std::vector<cuda::ModuleCode> code;
  for (const auto& image : executable().images) {
    if (isForCuda(image->target)) code.push_back({image->target, file.code(*image)});
  }
  finishLoading(code, options);
  log(LogLevel::Info, "loaded {} kernels for {} and mapped {} bytes of weights", kernels().size(), target(),
      executable().weight_segment->size());
}

void Program::chooseFunctions(const LoadOptions& options) {
  for (const auto& function : executable().functions) {
    const bool isForDevice = (function->device == fb::Device::Cuda) == options.cudaDevice.has_value();
    if (isForDevice && function->code_set == image_.codeSet) functions_.push_back(function.get());
  }
  if (!functions_.empty()) return;
  throw UserError(ErrorKind::Unsupported, "{}",
                  options.cudaDevice ? "the model has no CUDA code; compile it with --target native,cuda"
                                     : "the model has no code for the CPU; run it on CUDA, or compile it with "
                                       "--target portable,cuda");
}

void Program::finishLoading(const std::vector<cuda::ModuleCode>& code, const LoadOptions& options) {
  size_t next = 0;
  for (const auto& kernel : executable().kernels) {
    const bool isLoaded =
        kernel->device == fb::Device::Cpu && kernel->code_set == image_.codeSet && next < image_.kernels.size();
    kernels_.push_back(isLoaded ? image_.kernels[next++] : nullptr);
  }
  resolveExternals(options.operators);
  target_ = options.cudaDevice ? kCudaTarget : image_.target;
  if (!options.cudaDevice) return;
  cuda_ = std::make_unique<const cuda::Image>(*options.cudaDevice, executable(), code, weights_);
  for (size_t i = 0; i < weights_.size(); ++i) weights_[i] = cuda_->weight(i);
}

void Program::resolveExternals(const OperatorResolver& resolve) {
  std::set<std::string> seen;
  std::string missing;
  for (const auto& use : executable().externals) {
    externals_.push_back(resolve ? resolve(*use) : nullptr);
    const std::string name = operatorName(use->domain, use->name);
    if (externals_.back() == nullptr && seen.insert(name).second) {
      missing += fmt::format("{}{} (node '{}')", missing.empty() ? "" : ", ", name, use->node);
    }
  }
  if (!missing.empty()) {
    throw UserError(ErrorKind::Unsupported,
                    "the model needs operators that are not registered: {}; register them before loading, or name "
                    "their library with --plugin",
                    missing);
  }
}

}  // namespace vmx
