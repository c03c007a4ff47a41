#include "vm/program.h"

#include <set>

#include "format/disassembler.h"
#include "format/error.h"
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
  VMX_ASSERT(image_.kernels.size() == executable().kernels.size());
  VMX_ASSERT(weights_.size() == executable().weights.size());
  resolveExternals(options.operators);
}

void Program::loadFile(const ExecutableFile& file, const LoadOptions& options) {
  if (options.verifyWeights) file.verifyWeights();
  image_ = loadCpuImage(file);
  for (const fb::Weight& entry : executable().weights) weights_.push_back(file.weight(entry).data());
  resolveExternals(options.operators);
  log(LogLevel::Info, "loaded {} kernels for {} and mapped {} bytes of weights", kernels().size(), target(),
      executable().weight_segment->size());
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
