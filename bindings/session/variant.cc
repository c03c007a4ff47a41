#include "bindings/session/variant.h"

#include <algorithm>
#include <thread>

#include "bindings/c/context.h"
#include "vm/fork_guard.h"

namespace vmx::capi {
namespace {

/// More runs than that overlap on the CPU only while some wait for a core. If that lasts, their runners are not idle.
size_t mostIdleRunners(DLDevice device) {
  return std::max(device.device_type == kDLCUDA ? 8U : 2U, std::thread::hardware_concurrency());
}

}  // namespace

Variant::Runner::Runner(const Variant& variant)
    : context(variant.program_.described->program(), variant.function_),
      packer(variant.program_.described, variant.function_, variant.codes_),
      inputs(context.function().inputs.size()),
      outputs(context.function().outputs.size()) {
  const vmx_options& settings = variant.settings_.options;
  context.shareOutputs(variant.outputs_);
  context.setThreads(settings.threads);
  context.setMemoryLimit(static_cast<int64_t>(std::min<size_t>(settings.memoryLimit, Workspace::kNoLimit)));
  if (settings.seed) context.setSeed(*settings.seed + variant.settings_.seeds++);
  context.setPoll([this] { return options != nullptr && options->poll != nullptr && options->poll(options->user); });
}

Variant::Variant(std::shared_ptr<const Program> program, const Settings& settings, const Signature* order)
    : program_{std::make_shared<const DescribedProgram>(std::move(program))},
      settings_(settings),
      function_(settings.options.function
                    ? indexOf(program_.described->program()->functions(), *settings.options.function, "function")
                    : 0),
      signature_(*program_.described, function_) {
  if (order == nullptr) order = &signature_;
  for (size_t i = 0; i < signature_.get().input_count; ++i) {
    const ValueLayout* source =
        order == &signature_ ? &signature_.inputs()[i] : order->findInput(signature_.inputs()[i].name);
    VMX_ASSERT(source != nullptr);
    sources_.push_back(source - order->inputs().data());
  }
  for (const std::string& text : function().strings) codes_.emplace(text, std::ssize(codes_));
  idle_.reserve(mostIdleRunners(program_.described->device()));
  idle_.push_back(std::make_unique<Runner>(*this));
}

void Variant::withRunner(const auto& body) {
  const auto giveBack = [this](Runner* used) {
    std::unique_ptr<Runner> runner(used);
    runner->options = nullptr;
    runner->packer.clear();
    for (Output& output : runner->outputs) output.clear();
    const ForkSafeLock lock(mutex_);
    if (idle_.size() < idle_.capacity()) idle_.push_back(std::move(runner));
  };
  std::unique_ptr<Runner, decltype(giveBack)> runner(nullptr, giveBack);
  if (const ForkSafeLock lock(mutex_); !idle_.empty()) {
    runner.reset(idle_.back().release());
    idle_.pop_back();
  }
  if (runner == nullptr) runner.reset(new Runner(*this));
  body(*runner);
}

void Variant::pack(std::span<const vmx_value> inputs, Runner& runner) const {
  for (size_t i = 0; i < sources_.size(); ++i)
    runner.packer.pack(signature_.inputs()[i], inputs[sources_[i]], runner.inputs);
}

void Variant::place(const vmx_run_options& options, Runner& runner) const {
  const bool isOnCuda = program_.described->device().device_type == kDLCUDA;
  if (isOnCuda || options.has_stream)
    runner.context.setStream(options.has_stream ? std::optional(options.stream) : std::nullopt);
  const bool hasInputThere = isOnCuda && std::ranges::any_of(runner.inputs, &TensorView::isOnDevice);
  for (size_t i = 0; i < signature_.outputs().size(); ++i) {
    const ValueLayout& output = signature_.outputs()[i];
    const bool isWanted = options.stays_on_device != nullptr ? options.stays_on_device[i] : hasInputThere;
    if (isWanted && !isOnCuda) {
      throw UserError(ErrorKind::InvalidArgument, "output '{}' cannot go to cuda:0, as the model runs on the CPU",
                      output.name);
    }
    runner.outputs[output.firstTensor].isOnDevice =
        isWanted && output.tensorCount() == 1 && !output.compiled->holds_strings;
  }
}

void Variant::run(std::span<const vmx_value> inputs, const vmx_run_options& options, std::span<vmx_value*> outputs) {
  withRunner([&](Runner& runner) {
    pack(inputs, runner);
    place(options, runner);
    runner.options = &options;
    runner.context.setProfiling(options.profile != nullptr);
    runner.context.run(runner.inputs, runner.outputs);
    if (options.profile != nullptr) {
      const ProfileSnapshot profile(runner.context);
      options.profile(options.user, profile.entries().data(), profile.entries().size());
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      outputs[i] = new OwnedValue(signature_.outputs()[i], runner.outputs, program_.described->device(), runner.packer);
    }
  });
}

size_t Variant::dryRun(std::span<const vmx_value> inputs, vmx_value*& shapes) {
  size_t arenaBytes = 0;
  withRunner([&](Runner& runner) {
    pack(inputs, runner);
    arenaBytes = runner.context.dryRun(runner.inputs, runner.outputs);
    shapes = new OwnedValue(runner.outputs);
  });
  return arenaBytes;
}

void Variant::check(std::span<const TensorView> inputs) {
  withRunner([&](Runner& runner) { runner.context.dryRun(inputs, runner.outputs); });
}

void Variant::trim() {
  outputs_->clear();
  std::vector<std::unique_ptr<Runner>> dropped;
  dropped.reserve(mostIdleRunners(program_.described->device()));
  const ForkSafeLock lock(mutex_);
  idle_.swap(dropped);
}

}  // namespace vmx::capi
