// Kernels are written one after another, since they share the scope, into modules that are then compiled in parallel.

#include "compiler/cpu/link/images.h"

#include "compiler/codegen/compile_jobs.h"
#include "compiler/cpu/link/machine_code.h"
#include "compiler/cpu/schedules.h"

namespace vmx::compiler {
namespace {

using Objects = std::vector<std::vector<char>>;

/// The same on every machine, so that the output is too.
constexpr size_t kKernelsPerModule = 16;

/// Matmuls and convolutions share their microkernels, so they are kept together.
std::vector<std::vector<const Kernel*>> splitIntoModules(const std::vector<Kernel>& kernels) {
  std::vector<std::vector<const Kernel*>> modules;
  for (const bool nests : {false, true}) {
    size_t count = 0;
    for (const Kernel& kernel : kernels) {
      if (std::holds_alternative<NestSpec>(kernel.spec) != nests) continue;
      if (count++ % kKernelsPerModule == 0) modules.emplace_back();
      modules.back().push_back(&kernel);
    }
  }
  if (modules.empty()) modules.emplace_back();
  return modules;
}

std::vector<Objects> compileKernels(const std::vector<Kernel>& kernels, const std::vector<Processor>& processors,
                                    const std::filesystem::path& dumpFolder) {
  const auto modules = splitIntoModules(kernels);
  CompileJobs jobs;
  for (const Processor& processor : processors) {
    for (size_t i = 0; i < modules.size(); ++i) {
      auto code = std::make_shared<Code>();
      for (const Kernel* kernel : modules[i]) emitKernel(*code, processor, *kernel);
      const auto dump = dumpFolder.empty() ? dumpFolder : dumpFolder / fmt::format("{}-{}.ll", processor.name, i);
      jobs.start([code, &processor, dump] { return compileToObject(*code, processor, dump); });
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
    images.push_back(linkImage(objects, namesOf(kernels)));
  }
  return images;
}

LoadedKernels buildInProcess(const std::vector<Kernel>& kernels, const Processor& host,
                             const std::filesystem::path& dumpFolder) {
  return loadKernels(buildImages(kernels, {host}, dumpFolder)[0], namesOf(kernels));
}

}  // namespace vmx::compiler
