#pragma once

#include "compiler/cuda/schedules.h"

namespace vmx::compiler::cuda {

/// The stages that put the items of each row in order, for a family that only wants that as a step. Each row's int64
/// positions go to its `rowOffset` in the scratch, which has `bytes` for them at its start. Items of the greatest key
/// may be left out.
std::vector<Stage> sortIntoScratch(const SortSpec& sort, Dim bytes);

}  // namespace vmx::compiler::cuda
