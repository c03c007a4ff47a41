#pragma once

#include <span>
#include <vector>

#include "compiler/shape/dim.h"

namespace vmx::compiler {

using Shape = std::vector<Dim>;
/// A place in a tensor: one expression for each axis.
using Index = std::vector<Dim>;

Dim elementCount(std::span<const Dim> shape);
bool isStatic(std::span<const Dim> shape);
bool provablyEqual(const Shape& a, const Shape& b);

/// The row-major offset of `index`, in elements.
Dim flatten(std::span<const Dim> index, std::span<const Dim> shape);
Index unflatten(Dim offset, std::span<const Dim> shape);
/// Where the element at `index` of shape `from` lies when the same elements are given shape `to`.
Index reshapeIndex(std::span<const Dim> index, std::span<const Dim> from, std::span<const Dim> to);
Index substituteIndices(const Index& index, std::span<const Dim> indices);
IndexSet indicesOf(std::span<const Dim> index);

/// `a` followed by `b`.
Shape join(std::span<const Dim> a, std::span<const Dim> b);
/// The sizes from `begin` to before `end`; negative positions count from the back.
Shape slice(const Shape& shape, int begin, int end);
inline Shape slice(const Shape& shape, int begin) { return slice(shape, begin, static_cast<int>(shape.size())); }
/// `entries[offset]`, for an offset that may be known only at run time. It is 0 if there are none.
Dim entryAt(std::span<const Dim> entries, Dim offset);
/// A copy with one entry changed.
Shape replaced(Shape shape, int axis, Dim size);

std::string toString(std::span<const Dim> shape);

}  // namespace vmx::compiler
