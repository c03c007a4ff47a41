#include "compiler/cpu/isa/processor.h"

#include <set>

#include "compiler/cpu/isa/x86.h"
#include "format/error.h"
#include "vm/cpu/host.h"

namespace vmx::compiler {

Processor hostProcessor() { return x86::processorOfLevel(hostCpuLevel()); }

std::vector<CodeSet> processorsNamed(const std::vector<std::string>& names, bool wantsBrainFloats) {
  if (names.empty()) throw UserError(ErrorKind::InvalidArgument, "no target is given");
  std::set<int> levels;
  bool hasBf16 = false;
  bool emulatesBf16 = false;
  for (const std::string& name : names) {
    const bool isHost = name == "native" || name == "emulated-bf16";
    const int level = isHost ? hostCpuLevel() : name == "portable" ? 4 : cpuLevelOf(name);
    if (level == 0) {
      throw UserError(ErrorKind::InvalidArgument,
                      "there is no target '{}'; choose among portable, native, x86-64-v2, x86-64-v3, x86-64-v4, {} and "
                      "cuda",
                      name, kBf16Target);
    }
    if (name == "portable") levels.insert({2, 3});
    if (wantsBrainFloats && name == "emulated-bf16") {
      emulatesBf16 = true;
    } else if (wantsBrainFloats && (name == kBf16Target || (isHost && hostHasBf16()))) {
      hasBf16 = true;
    } else {
      levels.insert(level);
      hasBf16 = hasBf16 || (wantsBrainFloats && level == 4 && !isHost);
    }
  }
  std::vector<CodeSet> sets(2);
  for (const int level : levels) sets[0].push_back(x86::processorOfLevel(level));
  if (emulatesBf16) sets[1].emplace_back(hostProcessor()).multipliesBrainFloats = true;
  if (hasBf16) sets[1].push_back(x86::processorWithBf16());
  std::erase_if(sets, [](const CodeSet& set) { return set.empty(); });
  return sets;
}

}  // namespace vmx::compiler
