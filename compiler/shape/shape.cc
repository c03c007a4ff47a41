#include "compiler/shape/shape.h"

#include <algorithm>

#include "compiler/shape/proof.h"

namespace vmx::compiler {

Dim elementCount(std::span<const Dim> shape) {
  if (std::ranges::find(shape, Dim(0)) != shape.end()) return 0;
  Dim count = 1;
  for (const Dim size : shape) count = count * size;
  return count;
}

bool isStatic(std::span<const Dim> shape) { return std::ranges::all_of(shape, &Dim::isConstant); }

bool provablyEqual(const Shape& a, const Shape& b) {
  return std::ranges::equal(a, b, [](Dim x, Dim y) { return provablyEqual(x, y); });
}

Dim flatten(std::span<const Dim> index, std::span<const Dim> shape) {
  VMX_ASSERT(index.size() == shape.size());
  Dim offset = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) offset = offset * shape[axis] + index[axis];
  return offset;
}

Index unflatten(Dim offset, std::span<const Dim> shape) {
  // In this form the parts cancel when they are flattened again.
  Index index(shape.size());
  Dim outer = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    const Dim through = floorDiv(offset, elementCount(shape.subspan(axis + 1)));
    index[axis] = through - outer * shape[axis];
    outer = through;
  }
  return index;
}

Index reshapeIndex(std::span<const Dim> index, std::span<const Dim> from, std::span<const Dim> to) {
  // Runs of axes that hold equally many elements on both sides do not affect one another.
  for (size_t i = 1; i < from.size(); ++i) {
    const Dim count = elementCount(from.first(i));
    for (size_t j = 1; j < to.size(); ++j) {
      if (count != elementCount(to.first(j))) continue;
      return join(unflatten(flatten(index.first(i), from.first(i)), to.first(j)),
                  reshapeIndex(index.subspan(i), from.subspan(i), to.subspan(j)));
    }
  }
  return unflatten(flatten(index, from), to);
}

Index substituteIndices(const Index& index, std::span<const Dim> indices) {
  Index result;
  result.reserve(index.size());
  for (const Dim part : index) result.push_back(substituteIndices(part, indices));
  return result;
}

IndexSet indicesOf(std::span<const Dim> index) {
  IndexSet used = 0;
  for (const Dim part : index) used |= part.indices();
  return used;
}

Shape join(std::span<const Dim> a, std::span<const Dim> b) {
  Shape joined(a.begin(), a.end());
  joined.insert(joined.end(), b.begin(), b.end());
  return joined;
}

Shape slice(const Shape& shape, int begin, int end) {
  const int rank = static_cast<int>(shape.size());
  if (begin < 0) begin += rank;
  if (end < 0) end += rank;
  VMX_ASSERT(0 <= begin && begin <= end && end <= rank);
  return {shape.begin() + begin, shape.begin() + end};
}

Dim entryAt(std::span<const Dim> entries, Dim offset) {
  Dim entry = entries.empty() ? 0 : entries[0];
  for (int64_t i = 1; i < std::ssize(entries); ++i) entry = select(isEqual(offset, i), entries[i], entry);
  return entry;
}

Shape replaced(Shape shape, int axis, Dim size) {
  shape.at(axis) = size;
  return shape;
}

std::string toString(std::span<const Dim> shape) { return fmt::format("[{}]", fmt::join(shape, ", ")); }

}  // namespace vmx::compiler
