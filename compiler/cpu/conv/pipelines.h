#pragma once

#include "compiler/kernel/element_reader.h"

// A pool or a depthwise convolution does little work for each byte, and so do the narrow convolutions around it. They
// are therefore run together, a few rows at a time, and the images between them never leave the cache.
namespace vmx::compiler {

/// Whether `consumer` can take the result of `producer` row by row: one of them slides a window, and the other is a
/// convolution with few weights.
bool canBePiped(const Launch& producer, const Launch& consumer);

}  // namespace vmx::compiler
