// Kernels are written one after another, since they share the scope, into modules that are then compiled in parallel.

#include "compiler/cpu/link/images.h"

#include <map>

#include "compiler/codegen/compile_jobs.h"
#include "compiler/cpu/link/machine_code.h"
#include "compiler/cpu/schedules.h"

namespace vmx::compiler {
namespace {

using Objects = std::vector<std::vector<char>>;

/// The same on every machine, so that the output is too. Only the kernels of one module can share code.
constexpr size_t kKernelsPerModule = 64;

bool isOptimized(const Kernel& kernel) { return std::get<CpuCode>(kernel.stage.code).isOptimized; }

/// A module has kernels of one family and stage, since those are alike. Few of them join a module of all the others.
std::vector<std::vector<const Kernel*>> splitIntoModules(const std::vector<Kernel>& kernels) {
  constexpr size_t kFewKernels = 4;
  std::map<std::tuple<bool, size_t, std::string>, std::vector<const Kernel*>> kinds;
  for (const Kernel& kernel : kernels)
    kinds[{isOptimized(kernel), kernel.spec.index(), kernel.stage.name}].push_back(&kernel);
  std::vector<std::vector<const Kernel*>> modules(1);
  for (const auto& [kind, members] : kinds) {
    const bool areFew = members.size() < kFewKernels && isOptimized(*members[0]);
    for (size_t k = 0; k < members.size(); ++k) {
      if (!areFew && k % kKernelsPerModule == 0) modules.emplace_back();
      (areFew ? modules.front() : modules.back()).push_back(members[k]);
    }
  }
  if (modules.size() > 1 && modules.front().empty()) modules.erase(modules.begin());
  return modules;
}

std::vector<Objects> compileKernels(const std::vector<Kernel>& kernels, const std::vector<Processor>& processors,
                                    const std::filesystem::path& dumpFolder) {
  const auto modules = splitIntoModules(kernels);
  CompileJobs jobs;
  for (const Processor& processor : processors) {
    const std::unordered_set<std::string> precompiled = functionsIn(processor.precompiled);
    for (size_t i = 0; i < modules.size(); ++i) {
      auto code = std::make_shared<Code>();
      code->isPrecompiled = [&](const std::string& name) { return precompiled.contains(name); };
      for (const Kernel* kernel : modules[i]) emitKernel(*code, processor, *kernel);
      const auto dump = dumpFolder.empty() ? dumpFolder : dumpFolder / fmt::format("{}-{}.ll", processor.target, i);
      const bool optimizes = !modules[i].empty() && isOptimized(*modules[i][0]);
      jobs.start([=, &processor] { return compileToObject(*code, processor, optimizes, dump); });
    }
  }
  Objects all = jobs.finish();
  std::vector<Objects> objects(processors.size());
  for (size_t i = 0; i < all.size(); ++i) objects[i / modules.size()].push_back(std::move(all[i]));
  return objects;
}

std::vector<std::string> namesOf(const std::vector<Kernel>& kernels) {
  std::vector<std::string> names;
  for (const Kernel& kernel : kernels) names.push_back(kernel.name);
  return names;
}

}  // namespace

std::vector<LinkedImage> buildImages(const std::vector<Kernel>& kernels, const std::vector<Processor>& processors,
                                     const std::filesystem::path& dumpFolder) {
  std::vector<LinkedImage> images;
  for (const Objects& objects : compileKernels(kernels, processors, dumpFolder)) {
    images.push_back(linkImage(objects, processors[images.size()].precompiled, namesOf(kernels)));
  }
  return images;
}

LoadedKernels buildInProcess(const std::vector<Kernel>& kernels, const Processor& host,
                             const std::filesystem::path& dumpFolder) {
  return loadKernels(buildImages(kernels, {host}, dumpFolder)[0], namesOf(kernels));
}

}  // namespace vmx::compiler
