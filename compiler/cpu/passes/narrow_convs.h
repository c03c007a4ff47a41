#pragma once

#include "compiler/target/selection.h"

// The convolutions with very few features or channels.
namespace vmx::compiler {

/// A group of 4 or 8 features would leave most of a panel empty, where a window fills a vector with several.
bool hasGroupsWithinVector(const Selection& selection);
/// As a reduction over windows.
Value selectWindow(Selection& selection);
/// For one group of a few features, as in the last layer of a network that makes images. None for any other.
Value selectFewFeatures(Selection& selection, Value weights, int64_t panelWidth);
/// A wide window over a few channels, as in the first layer of most networks. None for any other convolution.
Value selectFewChannels(Selection& selection, Value weights, DType operandType, int64_t panelWidth);

}  // namespace vmx::compiler
