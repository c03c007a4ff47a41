#include "bindings/c/profile.h"

#include <optional>

#include "bindings/c/c_strings.h"
#include "format/disassembler.h"
#include "format/instruction.h"

namespace vmx::capi {
namespace {

/// Nothing for an instruction that has no site.
std::optional<std::string> nameOfSite(const fb::ExecutableT& executable, const Instruction& at) {
  switch (at.opcode) {
    case Opcode::Launch: return executable.kernels[at.word("kernel")]->name;
    case Opcode::Gemm: return "cublasLt";
    case Opcode::Fetch: return "fetch";
    case Opcode::Send: return "send";
    default: return std::nullopt;
  }
}

}  // namespace

ProfileSnapshot::ProfileSnapshot(const Context& context) {
  const fb::ExecutableT& executable = context.program().executable();
  const std::vector<uint32_t>& code = context.function().code;
  std::vector<SiteProfile> costs(context.profile().begin(), context.profile().end());
  if (costs.empty()) return;

  // Several instructions may name one site, whose cost goes to the first of them.
  for (size_t position = 0; position < code.size();) {
    const Instruction at = decode(code, position);
    if (std::optional<std::string> name = nameOfSite(executable, at)) {
      const fb::SiteT& site = *executable.sites[at.word("site")];
      add(std::exchange(costs[at.word("site")], {}), std::move(*name), cStringsOf(site.nodes),
          cStringsOf(site.composites));
    } else if (at.opcode == Opcode::Invoke) {
      const fb::ExternalT& use = *executable.externals[at.word("operator")];
      add(std::exchange(costs[executable.sites.size() + at.word("operator")], {}), operatorName(use.domain, use.name),
          {use.node.c_str()}, {});
    }
    position = at.end;
  }
}

void ProfileSnapshot::add(const SiteProfile& cost, std::string kernel, std::vector<const char*> nodes,
                          std::vector<const char*> composites) {
  if (cost.calls == 0) return;
  std::vector<vmx_profile_span>& spans = spans_.emplace_back();
  for (const SiteSpan& span : cost.spans) {
    spans.push_back({static_cast<double>(span.start) * 1e-9, static_cast<double>(span.duration) * 1e-9,
                     static_cast<double>(span.flops), static_cast<double>(span.bytes)});
  }
  entries_.push_back({.kernel = kernels_.emplace_back(std::move(kernel)).c_str(),
                      .node_count = nodes.size(),
                      .nodes = lists_.emplace_back(std::move(nodes)).data(),
                      .composite_count = composites.size(),
                      .composites = lists_.emplace_back(std::move(composites)).data(),
                      .calls = cost.calls,
                      .seconds = static_cast<double>(cost.nanoseconds) * 1e-9,
                      .flops = cost.flops,
                      .bytes = cost.bytes,
                      .span_count = spans.size(),
                      .spans = spans.data()});
  pointers_.push_back(&entries_.back());
}

}  // namespace vmx::capi
