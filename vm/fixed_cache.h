#pragma once

#include <cstdint>
#include <span>

#include "vm/tensor.h"
#include "vm/workspace.h"

namespace vmx {

/// What a run changes of a cache of a fixed size, whose elements are runs of `length` rows.
struct ChangedRows {
  int64_t length = 0;
  int64_t rowBytes = 0;
  std::span<const int64_t> positions;  // in each run
};

/// Gives an output memory with the elements of `input`. The output has elements, and all else but memory.
void renewCache(Workspace& workspace, const TensorView& input, const ChangedRows& rows, Output& output);

}  // namespace vmx
