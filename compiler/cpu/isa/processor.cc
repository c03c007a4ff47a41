#include "compiler/cpu/isa/processor.h"

#include <algorithm>
#include <set>

#include "compiler/cpu/isa/aarch64.h"
#include "compiler/cpu/isa/x86.h"
#include "format/error.h"
#include "vm/cpu/host.h"

namespace vmx::compiler {
namespace {

constexpr std::string_view kEmulated = "emulated-bf16";

Processor processorOf(std::string_view target) {
  return target.starts_with("aarch64") ? aarch64::processorOf(target) : x86::processorOf(target);
}

std::string_view withoutBf16(std::string_view target) { return target.substr(0, target.find('+')); }

std::vector<std::string_view> targetsNamed(std::string_view name) {
  if (name == "native" || name == kEmulated) return {bestHostTarget().name};
  std::vector<std::string_view> targets;
  std::string names;
  for (const CpuTargetInfo& target : kCpuTargets) {
    if (name == target.name || name == withoutBf16(target.name) || name == target.architecture ||
        (name == "portable" && target.architecture == hostArchitecture())) {
      targets.push_back(target.name);
    }
    names += fmt::format("{}, ", target.name);
  }
  if (!targets.empty()) return targets;
  throw UserError(
      ErrorKind::InvalidArgument,
      "there is no target '{}'; choose among portable, native, x86-64, {}ptx, a card such as sm_90, and cuda", name,
      names);
}

}  // namespace

Processor hostProcessor() { return processorOf(withoutBf16(bestHostTarget().name)); }

std::vector<CodeSet> processorsNamed(const std::vector<std::string>& names, bool wantsBrainFloats) {
  if (names.empty()) throw UserError(ErrorKind::InvalidArgument, "no target is given");
  std::set<std::string_view> targets;  // in which order the older ones come first
  std::vector<Processor> processors;
  for (const std::string& name : names) {
    if (wantsBrainFloats && name == kEmulated) continue;
    for (const std::string_view target : targetsNamed(name))
      targets.insert(wantsBrainFloats ? target : withoutBf16(target));
  }
  for (const std::string_view target : targets) processors.push_back(processorOf(target));
  if (wantsBrainFloats && std::ranges::count(names, kEmulated) != 0) {
    processors.emplace_back(hostProcessor()).multipliesBrainFloats = true;
  }

  std::vector<CodeSet> sets;
  for (const Processor& processor : processors) {
    const auto set = std::ranges::find_if(sets, [&](const CodeSet& each) {
      return each[0].isa == processor.isa && each[0].multipliesBrainFloats == processor.multipliesBrainFloats;
    });
    (set != sets.end() ? *set : sets.emplace_back()).push_back(processor);
  }
  return sets;
}

}  // namespace vmx::compiler
