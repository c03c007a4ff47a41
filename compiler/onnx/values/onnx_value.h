#pragma once

#include <cstdint>
#include <vector>

#include "compiler/ir/graph.h"

namespace vmx::compiler {

/// Some of the numbers from 0 to 63, one bit for each.
using NumberSet = uint64_t;
constexpr NumberSet only(int64_t number) { return NumberSet{1} << number; }

/// What is known of an ONNX value while compiling, apart from its sizes.
struct Form {
  DType dtype = DType::None;
  /// Those that the tensor, or an element of the sequence, may have.
  NumberSet ranks = 0;
  bool isSequence = false;
  bool isOptional = false;
  /// Its elements are the int64 codes of a StringTable.
  bool holdsStrings = false;
  bool isMap = false;
  bool hasStringKeys = false;

  int largestRank() const;
  friend bool operator==(const Form&, const Form&) = default;
};

/// What a name in an ONNX graph stands for. The IR has only tensors of fixed rank, so the others are made of those.
///
/// A tensor is `data`, which has the largest of its ranks; all but the last `rank` sizes are 1.
/// A sequence is a `list`, unless it has a `table`: then `data` holds the elements of its tensors, and a row of the
/// table says where one of them starts, what its rank is and, at the row's end, what its sizes are.
/// A map has a vector of `keys`, and a value for each along the last axis of `data`. ZipMap's has a row for each map.
struct OnnxValue {
  static constexpr int kStartColumn = 0;
  static constexpr int kRankColumn = 1;
  static constexpr int kColumns = 2 + kMaxRank;

  OnnxValue() = default;
  /// An empty value gives an empty ONNX value, which stands for an omitted input.
  OnnxValue(Value tensor);

  explicit operator bool() const { return form.dtype != DType::None; }
  bool isTensor() const { return !form.isSequence && !form.isOptional && !form.isMap; }

  Form form;
  Value data;
  Dim rank;
  std::vector<OnnxValue> list;
  Value table;
  Value keys;
  /// Whether an optional holds anything.
  Dim isPresent = 1;
};

using OnnxValues = std::vector<OnnxValue>;

/// The form that holds both. Fails if they differ in more than ranks and in being optional.
Form commonForm(const Graph& graph, const Form& a, const Form& b);

/// The tensor with sizes of 1 put before its own.
Value withRank(Value tensor, int rank);
OnnxValue listOf(const Graph& graph, DType dtype, OnnxValues tensors);
/// The same sequence, with a table.
OnnxValue packed(Graph& graph, const OnnxValue& sequence);
/// The table of one row, for a tensor whose elements begin at `start`.
Value rowFor(const OnnxValue& tensor, Dim start);

}  // namespace vmx::compiler
