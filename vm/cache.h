#pragma once

#include <cstdint>
#include <span>

#include "vm/machine.h"
#include "vm/tensor.h"

namespace vmx {

/// The operands of `extend`, with the tensors of the run. The outputs have their types and sizes, but no memory.
struct Extension {
  uint32_t axis = 0;
  int64_t kept = 0;
  int64_t length = 0;
  std::span<const uint32_t> inputNumbers;
  std::span<const uint32_t> outputNumbers;
  std::span<const TensorView> inputs;
  std::span<Output> outputs;

  size_t size() const { return inputNumbers.size(); }
  const TensorView& input(size_t k) const { return inputs[inputNumbers[k]]; }
  Output& output(size_t k) const { return outputs[outputNumbers[k]]; }
};

/// Whether the first input lies in the memory of an earlier run's caches.
bool isFedBack(const Machine& machine, const Extension& extension);

/// Makes outputs that lie in memory of that capacity start `dropped` positions later.
void dropOldest(const Extension& extension, int64_t capacity, int64_t dropped);

/// Whether the outputs may lie in memory with room to grow, which later runs recognise.
bool canShareMemory(const Machine& machine, const Extension& extension);

/// Gives the outputs such memory, which starts with what they keep of their inputs, and returns its length along the
/// axis. It is the inputs' own if that has room and no other run has appended to it.
int64_t extendShared(Machine& machine, const Extension& extension);

/// Copies what output `k` keeps to memory whose length along the axis is `capacity`.
void copyKept(Machine& machine, const Extension& extension, size_t k, std::byte* to, int64_t capacity);

}  // namespace vmx
