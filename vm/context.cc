#include "vm/context.h"

#include <algorithm>

#include "format/disassembler.h"
#include "format/error.h"
#include "vm/cpu/host.h"
#include "vm/cuda/executor.h"
#include "vm/interpreter.h"

namespace vmx {
namespace {

[[noreturn]] void failCount(const std::vector<std::unique_ptr<fb::TensorT>>& tensors, size_t given, const char* noun) {
  throw UserError(ErrorKind::InvalidArgument, "the model has {} {}{} ({}), but the call has {}", tensors.size(), noun,
                  tensors.size() == 1 ? "" : "s", listNames(tensors), given);
}

void checkInput(const fb::TensorT& declared, const TensorView& given) {
  if (given.dtype != DType{declared.dtype}) {
    throw UserError(ErrorKind::InvalidArgument, "input '{}' is {}, but the model takes {}", declared.name,
                    given.dtype == DType::None ? "of an unknown type" : nameOf(given.dtype), describeType(declared));
  }
  if (given.shape.size() != declared.dims.size()) {
    throw UserError(ErrorKind::InvalidArgument, "input '{}' has rank {} (shape {}), but the model takes rank {}: {}",
                    declared.name, given.shape.size(), describeShape(given.shape), declared.dims.size(),
                    describeType(declared));
  }
  if (!elementCount(given.shape)) {
    throw UserError(ErrorKind::InvalidArgument, "input '{}' has shape {}, but sizes and their product must be 0 to {}",
                    declared.name, describeShape(given.shape), kMaxElements);
  }
}

bool overlap(Bytes a, Bytes b) {
  return !a.empty() && !b.empty() && std::less()(a.data(), b.data() + b.size()) &&
         std::less()(b.data(), a.data() + a.size());
}

// Kernels take it that what they write is nothing that they read.
void checkMemory(const fb::FunctionT& function, std::span<const TensorView> inputs, std::span<const Output> outputs) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].data == nullptr && elementCount(inputs[i].shape) != 0) {
      throw UserError(ErrorKind::InvalidArgument, "input '{}' has no data", function.inputs[i]->name);
    }
  }
  for (size_t o = 0; o < outputs.size(); ++o) {
    if (outputs[o].buffer.empty()) continue;
    if (outputs[o].isOnDevice && cuda::addressOf(outputs[o].buffer.data()) % kCudaTensorAlignment != 0) {
      throw UserError(ErrorKind::InvalidArgument, "the buffer of output '{}' must start at a multiple of {} bytes",
                      function.outputs[o]->name, kCudaTensorAlignment);
    }
    const auto keepApart = [&](Bytes other, const char* noun, const fb::TensorT& tensor) {
      if (!overlap(outputs[o].buffer, other)) return;
      throw UserError(ErrorKind::InvalidArgument, "the buffer of output '{}' overlaps {} '{}'",
                      function.outputs[o]->name, noun, tensor.name);
    };
    for (size_t i = 0; i < inputs.size(); ++i) keepApart(extentOf(inputs[i]), "input", *function.inputs[i]);
    for (size_t i = 0; i < o; ++i) keepApart(outputs[i].buffer, "that of output", *function.outputs[i]);
  }
}

void clear(std::span<Output> outputs) {
  for (Output& output : outputs) output.clear();
}

}  // namespace

Context::Context(std::shared_ptr<const Program> program, size_t function) : machine_(std::move(program), function) {}

void Context::checkInputCount(size_t count) const {
  if (count != function().inputs.size()) failCount(function().inputs, count, "input");
}

void Context::begin(std::span<const TensorView> inputs, std::span<Output> outputs) {
  machine_.monitor.beginRun();
  machine_.workspace.beginRun();
  clear(outputs);
  checkInputCount(inputs.size());
  if (outputs.size() != function().outputs.size()) failCount(function().outputs, outputs.size(), "output");
  for (size_t i = 0; i < inputs.size(); ++i) checkInput(*function().inputs[i], inputs[i]);
}

void Context::run(std::span<const TensorView> inputs, std::span<Output> outputs) {
  begin(inputs, outputs);
  checkMemory(function(), inputs, outputs);
  const bool heldMemory = memoryBytes() > 0 || machine_.cuda != nullptr;
  const std::optional<uint64_t> randomState = machine_.randomState;
  try {
    attempt(inputs, outputs);
  } catch (const UserError& error) {
    if (error.kind() != ErrorKind::OutOfMemory) throw;
    trim();
    if (!heldMemory) throw;
    // What earlier runs had left may be all that was in the way, and a run's fate must not depend on them.
    machine_.randomState = randomState;
    attempt(inputs, outputs);
  }
}

void Context::attempt(std::span<const TensorView> inputs, std::span<Output> outputs) {
  machine_.workspace.beginRun();
  try {
    interpret(machine_, inputs, outputs);
  } catch (...) {
    machine_.pool.rest();
    clear(outputs);
    throw;
  }
  machine_.pool.rest();
}

int64_t Context::dryRun(std::span<const TensorView> inputs, std::span<Output> outputs) {
  machine_.scaling.clear();
  begin(inputs, outputs);
  try {
    return interpretDry(machine_, inputs, outputs);
  } catch (...) {
    machine_.scaling.clear();
    clear(outputs);
    throw;
  }
}

void Context::checkThreadCount(int threads) {
  if (threads < 0 || threads > kMaxThreads) {
    throw UserError(ErrorKind::InvalidArgument, "the thread count is {}, but must be 1 to {}, or 0 for every core",
                    threads, kMaxThreads);
  }
}

void Context::setThreads(int threads) {
  checkThreadCount(threads);
  machine_.pool.resize(threads == 0 ? availableThreads() : threads);
}

void Context::setMemoryLimit(int64_t bytes) {
  if (bytes < 0) throw UserError(ErrorKind::InvalidArgument, "the memory limit is {}, but cannot be negative", bytes);
  machine_.workspace.setLimit(bytes == 0 ? Workspace::kNoLimit : bytes);
  if (bytes != 0 && memoryBytes() > bytes) trim();
}

void Context::trim() {
  if (machine_.cuda) machine_.cuda->trim();
  machine_.workspace.trim();
}

void Context::setStream(std::optional<void*> stream) {
  if (!machine_.cuda) throw UserError(ErrorKind::InvalidArgument, "the model runs on the CPU, which has no streams");
  machine_.cuda->setStream(stream ? std::optional(static_cast<cuda::StreamHandle>(*stream)) : std::nullopt);
}

void Context::setProfiling(bool isOn) {
  const fb::ExecutableT& executable = program().executable();
  machine_.monitor.resetProfile(isOn ? executable.sites.size() + executable.externals.size() : 0);
}

}  // namespace vmx
