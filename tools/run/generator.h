#pragma once

#include <map>
#include <string>
#include <vector>

#include "tools/command.h"
#include "tools/run/array.h"

namespace vmx::tools {

/// Gives a type and a shape, but no elements, to each input whose dtype is None, and returns their positions. A size
/// comes from `dims`, which has no ranges, else from a given input's axis of the same name, else it is a small one that
/// the model accepts.
std::vector<size_t> shapeMissingInputs(Context& context, const std::map<std::string, SizeRange>& dims,
                                       std::vector<Array>& inputs);

/// By a dry run. One that stops at a value it cannot know has found nothing wrong up to there.
bool isRefused(Context& context, const std::vector<View>& inputs);

/// Fills an input with values that are valid for it, and the same for the same seed.
void generateElements(const vmx_tensor_info& input, uint64_t seed, Array& array);

}  // namespace vmx::tools
