#pragma once

#include <span>
#include <vector>

#include "compiler/shape/dim.h"

namespace vmx::compiler {

/// A buffer that is needed from one step to another, both included.
struct Lifetime {
  Dim bytes;
  size_t first = 0;
  size_t last = 0;
};

/// Where buffers lie in an arena, for any sizes. Slots follow one another, and a slot is as large as its largest
/// buffer.
struct MemoryPlan {
  std::vector<size_t> slotOf;               // for each buffer
  std::vector<std::vector<Dim>> slotBytes;  // for each slot, the sizes that may be its largest
};

/// Buffers that are never needed at once share slots.
MemoryPlan planMemory(std::span<const Lifetime> buffers);

}  // namespace vmx::compiler
