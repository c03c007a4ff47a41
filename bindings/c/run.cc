// Runs, and the tensors that go in and come out.

#include <algorithm>

#include "bindings/c/context.h"
#include "bindings/c/dlpack_types.h"

namespace vmx::capi {
namespace {

void bindInOrder(vmx_context& context, const DLTensor* inputs, size_t count) {
  context.vm.checkInputCount(count);
  for (size_t i = 0; i < count; ++i) {
    context.inputs[i] = viewOf(required(inputs, "inputs")[i], context.program->device(), context.info.inputs[i]->name);
  }
}

void bindByName(vmx_context& context, const char* const* names, const DLTensor* inputs, size_t count) {
  std::ranges::fill(context.namedInputs, nullptr);
  for (size_t i = 0; i < count; ++i) {
    const char* name = required(required(names, "names")[i], "names[i]");
    const DLTensor*& slot = context.namedInputs[indexOf(context.vm.function().inputs, name, "input")];
    if (slot != nullptr) throw UserError(ErrorKind::InvalidArgument, "input '{}' is given twice", name);
    slot = required(inputs, "inputs") + i;
  }
  for (size_t i = 0; i < context.inputs.size(); ++i) {
    const char* name = context.info.inputs[i]->name;
    if (context.namedInputs[i] == nullptr) throw UserError(ErrorKind::InvalidArgument, "input '{}' is missing", name);
    context.inputs[i] = viewOf(*context.namedInputs[i], context.program->device(), name);
  }
}

void discard(vmx_context::Results& results) {
  for (Output& output : results.outputs) output.clear();
  for (DLTensor& tensor : results.tensors) tensor.dtype = {};
}

/// Replaces the context's outputs with those that `body` leaves pending, or with none if it fails.
vmx_status* execute(vmx_context* context, const auto& body) {
  return withContext(context, [&] {
    try {
      body();
    } catch (...) {
      discard(context->latest);
      throw;
    }
    discard(context->latest);
    std::swap(context->latest, context->pending);
    std::ranges::transform(context->latest.outputs, context->latest.tensors.begin(),
                           [&](Output& output) { return tensorOf(output, context->program->device()); });
  });
}

void checkOutputIndex(const vmx_context& context, size_t index) {
  if (index >= context.info.output_count) {
    throw UserError(ErrorKind::InvalidArgument, "there is no output {}; the model has {}", index,
                    context.info.output_count);
  }
}

const DLTensor& latestOutput(const vmx_context& context, size_t index) {
  checkOutputIndex(context, index);
  if (context.latest.tensors[index].dtype.bits == 0) {
    throw UserError(ErrorKind::InvalidArgument,
                    "there is no output '{}': it was taken, or the last run did not succeed",
                    context.info.outputs[index]->name);
  }
  return context.latest.tensors[index];
}

struct TakenOutput {
  TakenOutput(Output& output, DLDevice device) : sizes(output.sizes), memory(std::move(output.memory)) {
    managed = {.dl_tensor = makeTensor(output.dtype, std::span(sizes).first(output.rank), output.data, device),
               .manager_ctx = this,
               .deleter = [](DLManagedTensor* self) { delete static_cast<TakenOutput*>(self->manager_ctx); }};
    if (output.strides) managed.dl_tensor.strides = (strides = *output.strides).data();
  }

  DLManagedTensor managed;
  std::array<int64_t, kMaxRank> sizes;
  std::array<int64_t, kMaxRank> strides = {};
  OutputMemory memory;
};

}  // namespace
}  // namespace vmx::capi

using namespace vmx::capi;

vmx_status* vmx_run(vmx_context* context, const DLTensor* inputs, size_t count) {
  return execute(context, [&] {
    bindInOrder(*context, inputs, count);
    context->vm.run(context->inputs, context->pending.outputs);
  });
}

vmx_status* vmx_run_named(vmx_context* context, const char* const* names, const DLTensor* inputs, size_t count) {
  return execute(context, [&] {
    bindByName(*context, names, inputs, count);
    context->vm.run(context->inputs, context->pending.outputs);
  });
}

vmx_status* vmx_dry_run(vmx_context* context, const DLTensor* inputs, size_t count, size_t* arena_bytes) {
  return execute(context, [&] {
    bindInOrder(*context, inputs, count);
    const int64_t bytes = context->vm.dryRun(context->inputs, context->pending.outputs);
    if (arena_bytes != nullptr) *arena_bytes = bytes;
  });
}

vmx_status* vmx_context_find_output(const vmx_context* context, const char* name, size_t* index) {
  return guarded([&] {
    const auto& outputs = required(context, "context")->vm.function().outputs;
    *required(index, "index") = indexOf(outputs, required(name, "name"), "output");
  });
}

vmx_status* vmx_context_output(const vmx_context* context, size_t index, const DLTensor** tensor) {
  return guarded([&] {
    const DLTensor*& result = resultIn(tensor, "tensor");
    result = &latestOutput(*required(context, "context"), index);
  });
}

vmx_status* vmx_context_take_output(vmx_context* context, size_t index, DLManagedTensor** tensor) {
  return guarded([&] {
    DLManagedTensor*& result = resultIn(tensor, "tensor");
    const ExclusiveUse use(context);
    const DLDevice device = latestOutput(*context, index).device;
    result = &(new TakenOutput(context->latest.outputs[index], device))->managed;
    context->latest.tensors[index].dtype = {};
  });
}

vmx_status* vmx_context_set_output_buffer(vmx_context* context, size_t index, void* buffer, size_t bytes) {
  return withContext(context, [&] {
    checkOutputIndex(*context, index);
    const std::span memory(static_cast<std::byte*>(buffer), buffer == nullptr ? 0 : bytes);
    context->latest.outputs[index].buffer = context->pending.outputs[index].buffer = memory;
  });
}

vmx_status* vmx_context_set_output_device(vmx_context* context, size_t index, DLDeviceType device) {
  return withContext(context, [&] {
    checkOutputIndex(*context, index);
    const DLDevice ours = context->program->device();
    if (device != kDLCPU && device != ours.device_type) {
      throw vmx::UserError(vmx::ErrorKind::InvalidArgument, "output '{}' cannot go to {}, as the model runs on {}",
                           context->info.outputs[index]->name, describeDevice({device, 0}), describeDevice(ours));
    }
    context->latest.outputs[index].isOnDevice = context->pending.outputs[index].isOnDevice = device != kDLCPU;
  });
}
