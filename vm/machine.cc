#include "vm/machine.h"

#include <algorithm>

#include "format/error.h"
#include "vm/cpu/host.h"
#include "vm/cuda/executor.h"

namespace vmx {
namespace {

const fb::FunctionT& functionAt(const Program& program, size_t index) {
  const auto& functions = program.functions();
  if (index >= functions.size()) {
    throw UserError(ErrorKind::InvalidArgument, "there is no function {}; the model has {}", index, functions.size());
  }
  return *functions[index];
}

}  // namespace

Machine::Machine(std::shared_ptr<const Program> loaded, size_t functionIndex)
    : program(std::move(loaded)),
      function(functionAt(*program, functionIndex)),
      integers(function.integer_registers),
      buffers(function.buffer_registers),
      dryRegions(function.regions),
      workspace(inputRegion(function.inputs.size())),
      pool(availableThreads()) {
  std::ranges::copy(function.constants, integers.begin());
  std::ranges::transform(function.weights, buffers.begin(),
                         [&](uint32_t weight) { return reinterpret_cast<int64_t>(program->weight(weight)); });

  size_t mostOperands = 0;
  size_t mostArguments = 0;
  for (const auto& use : program->executable().externals) {
    mostOperands = std::max(mostOperands, use->inputs.size() + use->outputs.size());
  }
  for (const auto& kernel : program->executable().kernels) {
    mostArguments = std::max(mostArguments, size_t{kernel->buffer_count} + kernel->integer_count);
  }
  // A kernel that is never launched may claim any count, but no launch is longer than the code.
  arguments.resize(std::max(std::min(mostArguments, function.code.size()), mostOperands * kMaxRank));
  operands.resize(mostOperands);
  if (program->cuda() != nullptr) {
    const cuda::Current current(program->cuda()->device());
    cuda = std::make_unique<cuda::Executor>(*this);
  }
}

Machine::~Machine() = default;

}  // namespace vmx
