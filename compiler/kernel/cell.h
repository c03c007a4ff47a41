#pragma once

#include "compiler/kernel/element_reader.h"

namespace vmx::compiler {

/// Makes a matmul by packed weights a cell of the loop that counts its turns by `turn`. False for any other launch.
bool startCell(Launch& launch, Dim turn);
/// Adds the elementwise launch after a cell to it, if each of its elements needs only one unit of the cell.
bool extendCell(Launch& cell, const Launch& next, ShapeScope& scope, ExprPool& pool);

}  // namespace vmx::compiler
