#include "bindings/c/context.h"

#include <algorithm>

using namespace vmx::capi;

vmx_context::vmx_context(std::shared_ptr<const DescribedProgram> owner, size_t function)
    : program(std::move(owner)),
      info(program->functions()[function]),
      vm(program->program(), function),
      inputs(info.input_count),
      namedInputs(info.input_count) {
  for (Results* results : {&latest, &pending}) {
    results->outputs.resize(info.output_count);
    results->tensors.resize(info.output_count);
  }
}

ExclusiveUse::ExclusiveUse(vmx_context* context) : context_(required(context, "context")) {
  if (context->isInUse.exchange(true, std::memory_order_acquire)) {
    throw UserError(ErrorKind::InvalidArgument, "the context is in use by another call; give each thread its own");
  }
}

vmx_status* vmx_context_create(const vmx_program* program, const char* function, vmx_context** context) {
  return guarded([&] {
    vmx_context*& result = resultIn(context, "context");
    const auto& functions = required(program, "program")->described->program()->functions();
    result = new vmx_context(program->described, function == nullptr ? 0 : indexOf(functions, function, "function"));
  });
}

void vmx_context_free(vmx_context* context) { delete context; }

const vmx_function_info* vmx_context_function(const vmx_context* context) {
  return context == nullptr ? nullptr : &context->info;
}

vmx_status* vmx_context_set_threads(vmx_context* context, int threads) {
  return withContext(context, [&] { context->vm.setThreads(threads); });
}

int vmx_context_threads(const vmx_context* context) { return context == nullptr ? 0 : context->vm.threads(); }

vmx_status* vmx_context_set_memory_limit(vmx_context* context, size_t bytes) {
  return withContext(context, [&] { context->vm.setMemoryLimit(std::min<size_t>(bytes, vmx::Workspace::kNoLimit)); });
}

size_t vmx_context_memory(const vmx_context* context) { return context == nullptr ? 0 : context->vm.memoryBytes(); }

vmx_status* vmx_context_trim(vmx_context* context) {
  return withContext(context, [&] { context->vm.trim(); });
}

vmx_status* vmx_context_set_seed(vmx_context* context, uint64_t seed) {
  return withContext(context, [&] { context->vm.setSeed(seed); });
}

void vmx_context_cancel(vmx_context* context) {
  if (context != nullptr) context->vm.cancel();
}

vmx_status* vmx_context_set_poll(vmx_context* context, vmx_poll_callback callback, void* user) {
  return withContext(context, [&] {
    context->vm.setPoll(callback == nullptr ? std::function<bool()>() : [=] { return callback(user); });
  });
}

vmx_status* vmx_context_set_stream(vmx_context* context, void* stream) {
  return withContext(context,
                     [&] { context->vm.setStream(stream == VMX_OWN_STREAM ? std::nullopt : std::optional(stream)); });
}

vmx_status* vmx_context_set_profiling(vmx_context* context, bool on) {
  return withContext(context, [&] { context->vm.setProfiling(on); });
}

vmx_status* vmx_context_profile(vmx_context* context, const vmx_profile_entry* const** entries, size_t* count) {
  return withContext(context, [&] {
    resultIn(entries, "entries");
    *required(count, "count") = 0;
    const std::span<const vmx_profile_entry* const> snapshot = context->profile.emplace(context->vm).entries();
    *entries = snapshot.data();
    *count = snapshot.size();
  });
}

vmx_status* vmx_context_scaling(vmx_context* context, const vmx_scaling_entry* const** entries, size_t* count) {
  return withContext(context, [&] {
    resultIn(entries, "entries");
    *required(count, "count") = 0;
    const std::span<const vmx_scaling_entry* const> snapshot = context->scaling.emplace(context->vm).entries();
    *entries = snapshot.data();
    *count = snapshot.size();
  });
}
