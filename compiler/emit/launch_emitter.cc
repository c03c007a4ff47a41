#include "compiler/emit/launch_emitter.h"

namespace vmx::compiler {

LaunchEmitter::LaunchEmitter(Graph& graph, const Target& target, Module& module, Assembler& assembler,
                             SizeEmitter& sizes)
    : graph_(graph),
      target_(target),
      module_(module),
      assembler_(assembler),
      sizes_(sizes),
      context_{graph.scope(), module.pool} {
  forEachOp(graph.body(), [&](const Op& op) {
    if (const auto* constant = op.as<op::Constant>()) context_.weightBytes += constant->data.bytes.size();
  });
}

void LaunchEmitter::emit(const Launch& launch, const Buffers& buffers) {
  context_.commonBuffer = static_cast<int>(buffers.size());
  std::ranges::move(remarksOn(launch, target_, context_), std::back_inserter(remarks_));
  emitStages(launch, target_.plan(launch.spec, context_), buffers);
}

void LaunchEmitter::emitStages(const Launch& launch, const std::vector<Stage>& stages, const Buffers& buffers) {
  Dim sharedScratch = 0;
  Dim commonBytes = 0;
  for (const Stage& stage : stages) {
    sharedScratch = max(sharedScratch, select(isLess(0, stage.plan.items), stage.plan.scratchBytes, 0));
    commonBytes = max(commonBytes, stage.plan.commonBytes);
  }
  const Buffers withCommon = withCommonMemory(buffers, commonBytes);
  bool continues = false;
  for (const Stage& stage : stages) {
    const LaunchPlan& plan = stage.plan;
    if (plan.items == 0) continue;
    const uint32_t site = module_.addSite(launch, std::exchange(continues, true));
    const Buffers& all = plan.commonBytes == 0 ? buffers : withCommon;
    if (std::holds_alternative<GemmCall>(stage.code)) {
      emitGemm(site, stage, all);
    } else {
      const Dim scratch = target_.hasOwnMemory() ? sharedScratch : plan.scratchBytes;
      assembler_.emit(Opcode::Launch, {module_.addKernel(target_, launch, stage, graph_.scope()), site,
                                       sizes_(plan.items), sizes_(scratch), sizes_(plan.flops), sizes_(plan.bytes), all,
                                       sizes_(integersOf(launch.spec, stage))});
    }
  }
}

LaunchEmitter::Buffers LaunchEmitter::withCommonMemory(Buffers buffers, Dim bytes) {
  if (bytes == 0) return buffers;
  if (!commonRegion_) commonRegion_ = assembler_.newRegion();
  buffers.push_back(assembler_.newBuffer());
  assembler_.emit(Opcode::Arena, {buffers.back(), *commonRegion_, sizes_(bytes)});
  return buffers;
}

void LaunchEmitter::emitGemm(uint32_t site, const Stage& stage, const Buffers& buffers) {
  const auto& call = std::get<GemmCall>(stage.code);
  Buffers operands;
  for (const auto& [buffer, byteOffset] : call.operands) {
    operands.push_back(byteOffset == 0 ? buffers[buffer] : assembler_.newBuffer());
    if (byteOffset != 0) assembler_.emit(Opcode::View, {operands.back(), buffers[buffer], sizes_(byteOffset)});
  }
  assembler_.emit(Opcode::Gemm, {sizes_.bind(call.done), site, sizes_(stage.plan.items), operands, sizes_(call.shape)});
}

void LaunchEmitter::emitExternal(const Op& op, const Buffers& buffers) {
  Launch site = {.buffers = op.operands, .origins = op.origins};
  for (const Value result : op.results()) site.buffers.push_back(result);
  Shape sizes;
  for (const Value value : site.buffers) sizes = join(sizes, value.shape());
  const auto* infer = op.as<op::Infer>();
  const uint32_t external =
      module_.addExternal(graph_.externals[infer != nullptr ? infer->external : op.as<op::Invoke>()->external]);
  auto call = [&](const Buffers& host) {
    if (infer == nullptr) return assembler_.emit(Opcode::Invoke, {external, host, sizes_(sizes)});
    std::vector<Assembler::Integer> results;
    for (const Dim symbol : infer->binds) results.push_back(sizes_.bind(symbol));
    assembler_.emit(Opcode::Infer, {external, host, sizes_(sizes), results});
  };
  onHost(site, buffers, [&](size_t number) { return number >= op.operands.size(); }, call);
}

void LaunchEmitter::onHost(const Launch& site, const Buffers& buffers, const std::function<bool(size_t)>& isResult,
                           const std::function<void(const Buffers&)>& work) {
  if (!target_.hasOwnMemory()) return work(buffers);
  auto bytes = [&](size_t k) { return sizes_(site.buffers[k].count() * bytesOf(site.buffers[k].dtype())); };
  Buffers host;
  for (size_t k = 0; k < buffers.size(); ++k) {
    host.push_back(assembler_.newBuffer());
    assembler_.emit(Opcode::Host, {host[k], assembler_.newRegion(), bytes(k)});
    if (!isResult(k)) assembler_.emit(Opcode::Fetch, {module_.addSite(site, false), host[k], buffers[k], bytes(k)});
  }
  work(host);
  for (size_t k = 0; k < buffers.size(); ++k) {
    if (isResult(k)) assembler_.emit(Opcode::Send, {module_.addSite(site, false), buffers[k], host[k], bytes(k)});
  }
}

}  // namespace vmx::compiler
