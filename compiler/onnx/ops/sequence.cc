// Operators on sequences of tensors. A sequence stays a list for as long as its length and positions are constants.

#include <algorithm>
#include <bit>

#include "compiler/ir/selection.h"
#include "compiler/onnx/values/value_operators.h"

namespace vmx::compiler {
namespace {

constexpr int64_t kLongestList = 256;

const OnnxValue& sequenceInput(const ValueNode& node, size_t number) {
  const OnnxValue& onnxValue = node.onnxValue(number);
  if (!onnxValue.form.isSequence || onnxValue.form.isOptional) node.fail({"its input {} must be a sequence", number});
  return onnxValue;
}

Dim lengthOf(const OnnxValue& sequence) { return sequence.table ? sequence.table.size(0) : std::ssize(sequence.list); }

/// From 0 on and below `end`, for an input that may count from the back.
Dim positionInput(const ValueNode& node, size_t number, Dim length, Dim end) {
  const Dim given = node.hasItem(number) ? node.onlyElement(node.onnxValue(number), "its position") : end - 1;
  node.require(isWithin(given, -length, end),
               {"the position {} is out of range for a sequence of {} tensors", given, length});
  return max(select(isLess(given, 0), min(given, 0) + length, given), 0);
}

OnnxValue elementAt(const Node& node, const OnnxValue& sequence, Dim position) {
  if (!sequence.table && position.isConstant()) return sequence.list.at(position.constant());
  if (sequence.form.ranks == 0) node.fail("its sequence is empty");
  const OnnxValue all = packed(node.graph(), sequence);
  const Shape row = node.elements(pick(all.table, 0, position));
  Shape shape = slice(row, OnnxValue::kColumns - all.form.largestRank());
  for (Dim& size : shape) size = max(size, 0);
  OnnxValue tensor = reindex(all.data, shape,
                             [&](const Index& at) { return Index{row[OnnxValue::kStartColumn] + flatten(at, shape)}; });
  tensor.form.ranks = all.form.ranks;
  if (!std::has_single_bit(all.form.ranks)) tensor.rank = row[OnnxValue::kRankColumn];
  return tensor;
}

Value rowsFrom(Value table, Dim first) { return slice(table, 0, first, max(table.size(0) - first, 0)); }

OnnxValue inserted(Graph& graph, OnnxValue sequence, const OnnxValue& tensor, Dim position) {
  sequence.form = commonForm(graph, sequence.form, listOf(graph, tensor.form.dtype, {tensor}).form);
  if (!sequence.table && position.isConstant()) {
    sequence.list.insert(sequence.list.begin() + position.constant(), tensor);
    return sequence;
  }
  OnnxValue all = packed(graph, sequence);
  const Value table =
      concat({slice(all.table, 0, 0, position), rowFor(tensor, all.data.size(0)), rowsFrom(all.table, position)}, 0);
  all.table = reshape(table, {lengthOf(all) + 1, OnnxValue::kColumns});
  all.data = concat({all.data, reshape(tensor.data, {tensor.data.count()})}, 0);
  return all;
}

/// Sequences of these dtypes, whose tensors at each position `make` gives.
OnnxValues generate(const Node& node, Dim length, const std::vector<DType>& dtypes,
                    const std::function<OnnxValues(Dim)>& make) {
  Graph& graph = node.graph();
  OnnxValues sequences;
  for (const DType dtype : dtypes) sequences.push_back(listOf(graph, dtype, {}));
  auto extended = [&](Dim position, OnnxValues state) {
    const OnnxValues tensors = make(position);
    for (size_t i = 0; i < state.size(); ++i) state[i] = inserted(graph, state[i], tensors[i], lengthOf(state[i]));
    return ItemTurn{std::move(state)};
  };
  if (!length.isConstant() || length.constant() > kLongestList) {
    return loopOverItems(graph, length, 1, sequences, extended).state;
  }
  for (int64_t i = 0; i < length.constant(); ++i) sequences = extended(i, std::move(sequences)).state;
  return sequences;
}

OnnxValues insert(const ValueNode& node) {
  const OnnxValue& sequence = sequenceInput(node, 0);
  const Dim length = lengthOf(sequence);
  return {inserted(node.graph(), sequence, node.onnxValue(1), positionInput(node, 2, length, length + 1))};
}

OnnxValues at(const ValueNode& node) {
  const OnnxValue& sequence = sequenceInput(node, 0);
  return {elementAt(node, sequence, positionInput(node, 1, lengthOf(sequence), lengthOf(sequence)))};
}

OnnxValues erase(const ValueNode& node) {
  OnnxValue sequence = sequenceInput(node, 0);
  const Dim length = lengthOf(sequence);
  const Dim position = positionInput(node, 1, length, length);
  if (!sequence.table && position.isConstant()) {
    sequence.list.erase(sequence.list.begin() + position.constant());
    return {listOf(node.graph(), sequence.form.dtype, sequence.list)};
  }
  OnnxValue all = packed(node.graph(), sequence);
  all.table = reindex(all.table, {max(length - 1, 0), OnnxValue::kColumns},
                      [&](const Index& at) { return Index{at[0] + isAtMost(position, at[0]), at[1]}; });
  return {all};
}

OnnxValues mapOperator(const ValueNode& node) {
  Graph& graph = node.graph();
  const Dim length = lengthOf(sequenceInput(node, 0));
  for (const OnnxValue& input : node.onnxValues()) {
    if (!input.form.isSequence) continue;
    node.require(isEqual(lengthOf(input), length), {"its sequences have {} and {} tensors", length, lengthOf(input)});
  }
  auto apply = [&](Dim position) {
    OnnxValues inputs;
    for (const OnnxValue& input : node.onnxValues()) {
      inputs.push_back(input.form.isSequence ? elementAt(node, input, position) : input);
    }
    return node.call("body", inputs);
  };

  std::vector<DType> dtypes;
  if (length == 0) {
    for (const auto& output : node.subgraph("body").output()) {
      const int number = output.type().tensor_type().elem_type();
      dtypes.push_back(isDType(number) ? static_cast<DType>(number) : node.onnxValue(0).form.dtype);
    }
  } else {
    // A region that is thrown away tells the dtypes.
    graph.buildRegion([&](Region&) {
      for (const OnnxValue& output : apply(0)) dtypes.push_back(output.form.dtype);
    });
  }
  return generate(node, length, dtypes, apply);
}

/// The tensors at each position of the first axis, with the shape `each`.
OnnxValue unstacked(Value x, const Shape& each) {
  const Shape sizes = join(Shape(OnnxValue::kColumns - each.size(), 1), each);
  const Value row = fromSizes(x.graph(), replaced(sizes, OnnxValue::kRankColumn, std::ssize(each)));
  const Shape shape = {x.size(0), OnnxValue::kColumns};
  OnnxValue sequence;
  sequence.form = {.dtype = x.dtype(), .ranks = only(std::ssize(each)), .isSequence = true};
  sequence.data = reshape(x, {x.count()});
  sequence.table = where(equal(iota(x.graph(), shape, 1), OnnxValue::kStartColumn),
                         iota(x.graph(), shape, 0) * fromSize(x.graph(), elementCount(each)), row);
  return sequence;
}

OnnxValues splitToSequence(const ValueNode& node) {
  const Value x = node.tensorInput(0);
  const int axis = node.axis(node.integer("axis"), x.rank());
  const Dim total = x.size(axis);
  auto parts = [&](Dim count, const std::function<Value(Dim)>& part) {
    return generate(node, count, {x.dtype()}, [&](Dim position) { return OnnxValues{part(position)}; });
  };
  if (!node.hasItem(1)) {
    auto part = [&](Dim position) {
      return node.flag("keepdims") ? slice(x, axis, position, 1) : pick(x, axis, position);
    };
    return total.isConstant() ? parts(total, part) : OnnxValues{unstacked(moveAxis(x, axis, 0), part(0).shape())};
  }

  const Value split = node.tensorInput(1);
  if (split.rank() == 0) {
    const Dim given = node.onlyElement(split, "'split'");
    node.require(isLess(0, given), {"'split' is {}, but must be positive", given});
    const Dim each = clamp(given, 1, kMaxElements);
    return parts(ceilDiv(total, each), [&](Dim position) {
      return slice(x, axis, position * each, clamp(total - position * each, 0, each));
    });
  }
  if (split.rank() != 1 || !isInteger(split.dtype())) node.fail("'split' must be an integer or a list of them");
  const Value sizes = cast(split, DType::I64);
  const Dim covered = node.elements(sum(sizes, {0}, false))[0];
  node.require(isEqual(covered, total), {"cannot split an axis of size {} into parts of {} in all", total, covered});
  return parts(sizes.size(0), [&](Dim position) {
    const Dim start = position == 0 ? 0 : node.elements(sum(slice(sizes, 0, 0, position), {0}, false))[0];
    const Dim size = node.asSize(node.elements(pick(sizes, 0, position))[0], "the size of a part");
    node.require(isAtMost(size, total - start), {"an axis of size {} has no {} from {} on", total, size, start});
    return slice(x, axis, start, size);
  });
}

/// For each position below `total`, how many of the rising `ends` are not after it.
Value ownersOf(Value ends, Dim total) {
  const Value counts =
      scatter(full(ends.graph(), {DType::I64, {total + 1}}, 0), 0, ends, fullLike(ends, 1), ScalarOp::Add);
  return scan(ScalarOp::Add, slice(counts, 0, 0, total), 0);
}

/// Looks up, for each position on the axis of the result, which tensor it falls into.
Value concatPacked(const ValueNode& node, const OnnxValue& sequence) {
  Graph& graph = node.graph();
  const Value table = sequence.table;
  const Shape first = node.elements(pick(table, 0, 0));
  const int rank = node.decideAmong(first[OnnxValue::kRankColumn], sequence.form.ranks);
  const bool stacks = node.flag("new_axis");
  const int axis = node.axis(node.integer("axis"), rank + (stacks ? 1 : 0));
  const int column = OnnxValue::kColumns - rank + axis;

  const Value columns = iota(graph, table.shape(), 1);
  const Value isFree = equal(columns, OnnxValue::kStartColumn) | equal(columns, stacks ? OnnxValue::kColumns : column);
  const Value differs = ~(isFree | equal(table, pick(table, 0, 0)));
  node.require(isEqual(node.elements(sum(cast(differs, DType::I64), {0, 1}, false))[0], 0),
               "the tensors of its sequence differ in shape");

  const Value lengths = stacks ? full(graph, {DType::I64, {table.size(0)}}, 1) : pick(table, 1, column);
  const Value ends = scan(ScalarOp::Add, lengths, 0);
  const Dim total = stacks ? table.size(0) : max(node.elements(sum(lengths, {0}, false))[0], 0);
  const Value along = iota(graph, {total}, 0);
  const Value owner = stacks ? along : ownersOf(ends, total);
  auto ofOwner = [&](Value values) { return unsqueeze(take(values, owner, 0), {1}); };

  const Shape each = node.asShape(slice(first, OnnxValue::kColumns - rank));
  const Shape before = slice(each, 0, axis);
  const Shape after = slice(each, stacks ? axis : axis + 1);
  const Shape shape = {elementCount(before), total, elementCount(after)};
  const Value row = iota(graph, shape, 0) * ofOwner(lengths) + iota(graph, shape, 1) - ofOwner(ends - lengths);
  const Value offset =
      ofOwner(pick(table, 1, OnnxValue::kStartColumn)) + row * fromSize(graph, shape[2]) + iota(graph, shape, 2);
  return reshape(gather(sequence.data, shape, {0}, {0}, {offset}), join(join(before, Shape{total}), after));
}

OnnxValues concatFromSequence(const ValueNode& node) {
  const OnnxValue& sequence = sequenceInput(node, 0);
  node.require(sequence.form.ranks == 0 ? 0 : isLess(0, lengthOf(sequence)), "its sequence is empty");
  if (sequence.table) return {concatPacked(node, sequence)};
  std::vector<Value> parts;
  for (const OnnxValue& tensor : sequence.list) {
    const Value part = node.tensorOf(tensor);
    parts.push_back(node.flag("new_axis") ? unsqueeze(part, {node.axis(node.integer("axis"), part.rank() + 1)}) : part);
  }
  return {concat(parts, node.axis(node.integer("axis"), parts[0].rank()))};
}

OnnxValues construct(const ValueNode& node) {
  return {listOf(node.graph(), node.onnxValue(0).form.dtype, node.onnxValues())};
}
OnnxValues empty(const ValueNode& node) {
  return {listOf(node.graph(), node.has("dtype") ? node.dtype("dtype") : DType::F32, {})};
}
OnnxValues length(const ValueNode& node) { return {fromSize(node.graph(), lengthOf(sequenceInput(node, 0)))}; }

}  // namespace

std::vector<ValueOperator> sequenceOperators() {
  return {
      {"ConcatFromSequence", concatFromSequence},
      {"SequenceAt", at},
      {"SequenceConstruct", construct},
      {"SequenceEmpty", empty},
      {"SequenceErase", erase},
      {"SequenceInsert", insert},
      {"SequenceLength", length},
      {"SequenceMap", mapOperator},
      {"SplitToSequence", splitToSequence},
  };
}

}  // namespace vmx::compiler
