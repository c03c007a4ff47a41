#include "vm/external_call.h"

#include <algorithm>

#include "format/error.h"

namespace vmx {
namespace {

// Nothing is known of what a user's code costs, so the monitor looks at the clock before each call.
constexpr int64_t kUnknownNanoseconds = 1'000'000;

/// The inputs, and then the outputs if the call has them. Their sizes fill the start of `machine.arguments`.
std::span<const TensorView> operandsOf(Machine& machine, const ExternalCall& call, const fb::ExternalT& use) {
  std::ranges::transform(call.sizes, machine.arguments.begin(), [&](uint32_t size) { return machine.integers[size]; });
  const int64_t* sizes = machine.arguments.data();
  for (size_t i = 0; i < call.buffers.size(); ++i) {
    const fb::Operand& type = i < use.inputs.size() ? use.inputs[i] : use.outputs[i - use.inputs.size()];
    const int64_t address = type.dtype() == 0 ? 0 : machine.buffers[call.buffers[i]];
    machine.operands[i] = {static_cast<DType>(type.dtype()), {sizes, type.rank()}, reinterpret_cast<void*>(address)};
    sizes += type.rank();
  }
  return std::span(machine.operands).first(call.buffers.size());
}

}  // namespace

void inferExternal(Machine& machine, const ExternalCall& call, std::span<const uint32_t> results) {
  const fb::ExternalT& use = *machine.program->executable().externals[call.external];
  const std::span<const TensorView> inputs = operandsOf(machine, call, use);
  for (const TensorView& input : inputs) {
    if (input.dtype != DType::None && input.data == nullptr && elementCount(input.shape) != 0) {
      throw UserError(ErrorKind::Unsupported,
                      "a dry run cannot go on: the shape function of {} may read values that only a real run has",
                      describeUse(use));
    }
  }

  const std::span<int64_t> sizes = std::span(machine.arguments).subspan(call.sizes.size(), results.size());
  std::ranges::fill(sizes, -1);
  machine.program->external(call.external).inferShapes(inputs, sizes);
  for (size_t output = 0, first = 0; output < use.outputs.size(); first += use.outputs[output++].rank()) {
    const std::span<const int64_t> shape = sizes.subspan(first, use.outputs[output].rank());
    if (!elementCount(shape)) {
      throw UserError(ErrorKind::OperatorFailed,
                      "{}: the shape function gave output {} the shape {}, but sizes and their product must be 0 to {}",
                      describeUse(use), output, describeShape(shape), kMaxElements);
    }
  }
  for (size_t i = 0; i < results.size(); ++i) machine.integers[results[i]] = sizes[i];
}

void invokeExternal(Machine& machine, const ExternalCall& call) {
  const fb::ExecutableT& executable = machine.program->executable();
  const fb::ExternalT& use = *executable.externals[call.external];
  const std::span<const TensorView> operands = operandsOf(machine, call, use);
  if (machine.monitor.needsAttention(kUnknownNanoseconds)) machine.monitor.attend();
  machine.pool.rest();  // the operator may bring threads of its own

  const Monitor::Clock::time_point start = Monitor::Clock::now();
  machine.program->external(call.external)
      .invoke(operands.first(use.inputs.size()), operands.subspan(use.inputs.size()));
  if (machine.monitor.isTiming()) machine.monitor.record(executable.sites.size() + call.external, start, 0, 0);
}

}  // namespace vmx
