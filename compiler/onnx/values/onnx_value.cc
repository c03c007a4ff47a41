#include "compiler/onnx/values/onnx_value.h"

#include <bit>

#include "compiler/ir/constants.h"
#include "compiler/ir/views.h"

namespace vmx::compiler {
namespace {

std::string describe(const Form& form) {
  return fmt::format("a {} of {}", form.isSequence ? "sequence" : "tensor",
                     form.holdsStrings ? "string" : nameOf(form.dtype));
}

}  // namespace

int Form::largestRank() const { return static_cast<int>(std::bit_width(ranks | 1)) - 1; }

OnnxValue::OnnxValue(Value tensor) : data(tensor) {
  if (!tensor) return;
  form = {.dtype = tensor.dtype(), .ranks = only(tensor.rank())};
  rank = tensor.rank();
}

Form commonForm(const Graph& graph, const Form& a, const Form& b) {
  if (a.isMap || b.isMap) graph.fail("a map is supported only in the main graph", ErrorKind::Unsupported);
  if (a.dtype != b.dtype || a.isSequence != b.isSequence || a.holdsStrings != b.holdsStrings) {
    graph.fail({"it has {} in the place of {}", describe(b), describe(a)});
  }
  return {a.dtype, a.ranks | b.ranks, a.isSequence, a.isOptional || b.isOptional, a.holdsStrings};
}

Value withRank(Value tensor, int rank) { return reshape(tensor, join(Shape(rank - tensor.rank(), 1), tensor.shape())); }

OnnxValue listOf(const Graph& graph, DType dtype, OnnxValues tensors) {
  OnnxValue sequence;
  sequence.form.dtype = dtype;
  for (const OnnxValue& tensor : tensors) sequence.form = commonForm(graph, sequence.form, tensor.form);
  sequence.form.isSequence = true;
  sequence.list = std::move(tensors);
  return sequence;
}

OnnxValue packed(Graph& graph, const OnnxValue& sequence) {
  if (sequence.table) return sequence;
  std::vector<Value> parts = {full(graph, {sequence.form.dtype, {0}}, 0)};
  std::vector<Value> rows = {full(graph, {DType::I64, {0, OnnxValue::kColumns}}, 0)};
  Dim start = 0;
  for (const OnnxValue& tensor : sequence.list) {
    parts.push_back(reshape(tensor.data, {tensor.data.count()}));
    rows.push_back(rowFor(tensor, start));
    start = start + tensor.data.count();
  }
  OnnxValue result = sequence;
  result.list.clear();
  result.data = concat(parts, 0);
  result.table = concat(rows, 0);
  return result;
}

Value rowFor(const OnnxValue& tensor, Dim start) {
  Shape row = join(Shape(OnnxValue::kColumns - tensor.data.rank(), 1), tensor.data.shape());
  row[OnnxValue::kStartColumn] = start;
  row[OnnxValue::kRankColumn] = tensor.rank;
  return fromElements(tensor.data.graph(), {DType::I64, {1, OnnxValue::kColumns}}, std::move(row));
}

}  // namespace vmx::compiler
