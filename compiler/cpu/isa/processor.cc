#include "compiler/cpu/isa/processor.h"

#include <set>

#include "compiler/cpu/isa/x86.h"
#include "format/error.h"
#include "vm/cpu/host.h"

namespace vmx::compiler {

Processor hostProcessor() { return x86::processorOfLevel(hostCpuLevel()); }

std::vector<Processor> processorsNamed(const std::vector<std::string>& names) {
  std::set<int> levels;
  for (const std::string& name : names) {
    if (name == "portable") {
      levels.insert({2, 3, 4});
    } else if (name == "native") {
      levels.insert(hostCpuLevel());
    } else if (cpuLevelOf(name) != 0) {
      levels.insert(cpuLevelOf(name));
    } else {
      throw UserError(
          ErrorKind::InvalidArgument,
          "there is no target '{}'; choose among portable, native, x86-64-v2, x86-64-v3, x86-64-v4 and cuda", name);
    }
  }
  if (levels.empty()) throw UserError(ErrorKind::InvalidArgument, "no target is given");
  std::vector<Processor> processors;
  for (const int level : levels) processors.push_back(x86::processorOfLevel(level));
  return processors;
}

}  // namespace vmx::compiler
