#pragma once

#include <optional>
#include <vector>

#include "compiler/ir/graph.h"

namespace vmx::compiler {

/// An integer or bool tensor of up to this many elements is followed element by element while compiling.
inline constexpr int64_t kMaxSymbolicElements = 64;

Value constant(Graph& graph, Type type, Blob data);
/// `dtype` must be that of T.
template <typename T>
Value vectorOf(Graph& graph, DType dtype, std::vector<T> elements) {
  Type type = {dtype, {std::ssize(elements)}};
  return constant(graph, std::move(type), Blob::of(std::move(elements)));
}
/// A tensor of rank 0. An integer dtype must be able to hold `value`.
Value scalar(Graph& graph, DType dtype, double value);
/// `value` in every element.
Value full(Graph& graph, const Type& type, double value);
inline Value fullLike(Value like, double value) { return full(like.graph(), like.type(), value); }

/// An integer or bool tensor with these elements, in row-major order.
Value fromElements(Graph& graph, Type type, std::vector<Dim> elements);
/// The int64 vector of these sizes.
Value fromSizes(Graph& graph, std::vector<Dim> sizes);
/// A size as a tensor of rank 0, of any dtype.
Value fromSize(Graph& graph, Dim size, DType dtype = DType::I64);
/// The tensor whose element at each index is `element(index)`.
Value tabulate(Graph& graph, const Type& type, const std::function<Dim(const Index&)>& element);
/// The int64 tensor that holds each element's own position on `axis`.
Value iota(Graph& graph, const Shape& shape, int axis);

/// The elements of a small integer or bool tensor, if the compiler knows them.
std::optional<std::vector<Dim>> elementsOf(Value value);
/// The one expression of the index that gives every element of an integer or bool tensor, if there is one.
std::optional<Dim> formulaOf(Value value);
/// The number that every element is, if the compiler knows one.
std::optional<double> uniformValueOf(Value value);
/// An element of a constant of an integer or bool dtype. A uint64 wraps.
int64_t integerAt(const Blob& data, DType dtype, size_t index);

/// The values of an integer or bool dtype that an int64 can hold.
Interval rangeOf(DType dtype);

}  // namespace vmx::compiler
