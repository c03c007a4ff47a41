#pragma once

#include <vector>

#include "compiler/cpu/planning.h"

namespace vmx::compiler {

/// The stages for attention with few queries, which have work only where `isChosen` holds. None if the keys and values
/// do not lie in rows. Runs of `sharing` heads have the same ones.
std::vector<Stage> planDecoding(const AttentionSpec& attention, int64_t sharing, Dim isChosen,
                                const StageContext& context);

}  // namespace vmx::compiler
