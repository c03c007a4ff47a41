#include "compiler/emit/module.h"

#include <algorithm>

namespace vmx::compiler {
namespace {

bool isOf(const Target& target, const fb::KernelT& kernel) {
  return kernel.device == target.device() && kernel.code_set == target.codeSet();
}

}  // namespace

uint32_t Module::addKernel(const Target& target, const Launch& launch, const Stage& stage, ShapeScope& scope) {
  const size_t buffers = launch.buffers.size() + (stage.plan.commonBytes != 0 ? 1 : 0);
  size_t ofTarget = 0;
  for (uint32_t number = 0; number < kernels_.size(); ++number) {
    if (!isOf(target, *executable.kernels[number])) continue;
    ++ofTarget;
    const Kernel& kernel = kernels_[number];
    if (kernel.scope == &scope && kernel.stage.name == stage.name && kernel.bufferCount == buffers &&
        sameSpec(kernel.spec, launch.spec)) {
      return number;
    }
  }

  const auto number = static_cast<uint32_t>(kernels_.size());
  fb::KernelT& entry = *executable.kernels.emplace_back(std::make_unique<fb::KernelT>());
  entry.name = fmt::format("{}{}{}_{}", familyOf(launch.spec), stage.name.empty() ? "" : "_", stage.name, number);
  const Kernel& kernel =
      kernels_.emplace_back(Kernel{entry.name, launch.spec, stage, &scope, buffers, integersOf(launch.spec, stage)});
  entry.device = target.device();
  entry.code_set = target.codeSet();
  entry.buffer_count = kernel.bufferCount;
  entry.integer_count = kernel.integers.size();
  target.describeKernel(stage, ofTarget, entry);
  return number;
}

std::vector<Kernel> Module::kernels(const Target& target) const {
  std::vector<Kernel> chosen;
  for (size_t number = 0; number < kernels_.size(); ++number) {
    if (isOf(target, *executable.kernels[number])) chosen.push_back(kernels_[number]);
  }
  return chosen;
}

uint32_t Module::addSite(const Launch& launch, bool continues) {
  fb::SiteT& site = *executable.sites.emplace_back(std::make_unique<fb::SiteT>());
  std::vector<const Origin*> origins = launch.origins;
  std::ranges::stable_sort(origins, {}, &Origin::number);
  for (const Origin* origin : origins) site.nodes.push_back(origin->name);
  site.nodes.erase(std::ranges::unique(site.nodes).begin(), site.nodes.end());  // a node may have several origins
  site.composites = launch.composites;
  site.continues = continues;
  for (const std::vector<std::string>& parts : launch.faults) site.faults.push_back(addMessage(parts));
  return executable.sites.size() - 1;
}

uint32_t Module::addMessage(const std::vector<std::string>& parts) {
  const auto [entry, isNew] = messageNumbers_.emplace(parts, executable.messages.size());
  if (isNew) executable.messages.emplace_back(std::make_unique<fb::MessageT>())->parts = parts;
  return entry->second;
}

uint32_t Module::addExternal(const std::shared_ptr<const fb::ExternalT>& use) {
  const auto [entry, isNew] = externalNumbers_.emplace(use, executable.externals.size());
  if (isNew) executable.externals.push_back(std::make_unique<fb::ExternalT>(*use));
  return entry->second;
}

uint32_t Module::addWeight(const Blob& data) {
  constexpr size_t kHashedBytes = 4096;
  const std::string_view contents = asText(data.bytes);
  const size_t hash =
      std::hash<std::string_view>()(contents.substr(contents.size() / 2, kHashedBytes)) + contents.size();
  for (auto [entry, end] = weightNumbers_.equal_range(hash); entry != end; ++entry) {
    const Blob& known = weights_[entry->second];
    if (known == data || std::ranges::equal(known.bytes, data.bytes)) return entry->second;
  }
  weightNumbers_.emplace(hash, weights_.size());
  weights_.push_back(data);
  return weights_.size() - 1;
}

std::vector<Bytes> Module::weights() const {
  std::vector<Bytes> all;
  for (const Blob& weight : weights_) all.push_back(weight.bytes);
  return all;
}

void Module::detachWeights() {
  for (Blob& weight : weights_) weight = weight.detached();
}

ResidentProgram Module::load(const Target& target, const std::filesystem::path& dumpFolder) const {
  ResidentProgram program = {.program = serializeProgram(executable, weights())};
  for (const Blob& weight : weights_) program.weights.push_back(weight.bytes.data());
  program.owner = std::make_shared<std::pair<std::shared_ptr<const void>, std::vector<Blob>>>(
      target.load(kernels_, dumpFolder, program), weights_);
  return program;
}

}  // namespace vmx::compiler
