#pragma once

#include "compiler/target/selection.h"

// The convolutions whose features would leave most of a panel empty.
namespace vmx::compiler {

/// Such a group would fill a quarter of a panel, where a window takes four of them in one vector.
bool hasGroupsOfFour(const Selection& selection);
/// As a reduction over windows.
Value selectWindow(Selection& selection);
/// For one group of a few features, as in the last layer of a network that makes images. None for any other.
Value selectFewFeatures(Selection& selection, Value weights, int64_t panelWidth);

}  // namespace vmx::compiler
