// Operators that run graphs: branches and loops.

#include <algorithm>
#include <bit>

#include "compiler/ir/control.h"
#include "compiler/onnx/model/tensors.h"
#include "compiler/onnx/values/value_operators.h"

namespace vmx::compiler {
namespace {

Dim truthOf(const ValueNode& node, const OnnxValue& condition) {
  if (condition.form.dtype != DType::Bool) node.fail("its condition must be bool");
  return node.onlyElement(condition, "its condition");
}

OnnxValues ifOperator(const ValueNode& node) {
  return branch(
      node.graph(), truthOf(node, node.onnxValue(0)), [&] { return node.call("then_branch", {}); },
      [&] { return node.call("else_branch", {}); });
}

/// A scan output whose rank is known only at run time. Its rows have the largest rank, and one more scan output, after
/// all the others, has the true one.
struct OpenRank {
  size_t row = 0;
  NumberSet ranks = 0;
};
using OpenRanks = std::vector<OpenRank>;

/// Parts a body's outputs, from `first` on, into the state and the rows of the scan outputs.
ItemTurn turnFrom(const ValueNode& node, const OnnxValues& outputs, size_t first, size_t carried,
                  OpenRanks* open = nullptr) {
  if (outputs.size() < first + carried) {
    node.fail({"its body has {} outputs, but needs {} or more", outputs.size(), first + carried});
  }
  ItemTurn turn;
  std::vector<Value> ranks;
  if (open != nullptr) open->clear();
  for (const OnnxValue& output : std::span(outputs).subspan(first)) {
    if (turn.state.size() < carried) {
      turn.state.push_back(output);
    } else if (!output.isTensor()) {
      node.fail("a scan output must be a tensor");
    } else if (output.form.holdsStrings) {
      node.refuse("a scan output of strings");
    } else {
      turn.rows.push_back(output.data);
      if (output.rank.isConstant()) continue;
      if (open == nullptr) node.refuse("a scan output whose rank is known only at run time");
      open->push_back({turn.rows.size() - 1, output.form.ranks});
      ranks.push_back(fromSize(node.graph(), output.rank));
    }
  }
  turn.rows.insert(turn.rows.end(), ranks.begin(), ranks.end());
  return turn;
}

/// Moves the axis of the turns behind the sizes of 1 that pad the rows' rank.
OnnxValue withOpenRank(const Node& node, Value stack, Value ranksOfTurns, NumberSet possible) {
  const int largest = stack.rank() - 1;
  const int lowest = std::countr_zero(possible);
  const Dim rank = readNumber(max(reduce(ScalarOp::Max, ranksOfTurns, {0}, false), lowest), {lowest, largest});
  const Dim least =
      readNumber(min(reduce(ScalarOp::Min, ranksOfTurns, {0}, false), fromSize(node.graph(), rank)), {lowest, largest});
  node.require(isEqual(least, rank), {"a scan output has rank {} in one turn and {} in another", least, rank});
  Shape shape;
  for (int axis = 0; axis <= largest; ++axis) {
    const Dim padding = largest - rank;
    shape.push_back(select(isLess(axis, padding), 1, select(isEqual(axis, padding), stack.size(0), stack.size(axis))));
  }
  OnnxValue result = reshape(stack, shape);
  result.form.ranks = possible << 1;
  result.rank = rank + 1;
  return result;
}

OnnxValues outputsOf(const Node& node, const ItemTurn& result, const OpenRanks& open = {}) {
  const size_t stacks = result.rows.size() - open.size();
  OnnxValues outputs = result.state;
  for (size_t k = 0; k < stacks; ++k) outputs.emplace_back(result.rows[k]);
  for (size_t k = 0; k < open.size(); ++k) {
    outputs[result.state.size() + open[k].row] =
        withOpenRank(node, result.rows[open[k].row], result.rows[stacks + k], open[k].ranks);
  }
  return outputs;
}

/// A scan output of no turns, where only its annotation tells the type.
Value emptyStack(Graph& graph, const onnx::ValueInfoProto& info) {
  const auto& type = info.type().tensor_type();
  Shape shape = {0};
  for (const auto& dim : type.shape().dim()) shape.emplace_back(std::max<int64_t>(dim.dim_value(), 0));
  return full(graph, {importDType(type.elem_type(), fmt::format("the scan output '{}'", info.name())), shape}, 0);
}

OnnxValues loopOperator(const ValueNode& node) {
  Graph& graph = node.graph();
  const onnx::GraphProto& body = node.subgraph("body");
  const OnnxValues first(node.onnxValues().begin() + std::min<int64_t>(2, std::ssize(node.onnxValues())),
                         node.onnxValues().end());
  const auto limit =
      node.hasItem(0) ? std::optional(node.onlyElement(node.onnxValue(0), "its trip count")) : std::nullopt;
  const Dim starts = node.hasItem(1) ? truthOf(node, node.onnxValue(1)) : 1;
  const int firstRow = 1 + static_cast<int>(first.size());
  if (body.input_size() <= firstRow || body.output_size() < firstRow) {
    node.fail({"it carries {} values, but its body has {} inputs and {} outputs", first.size(), body.input_size(),
               body.output_size()});
  }

  // Some exporters declare the turn and the condition as vectors of one element.
  auto asDeclared = [&](int input, Value value) {
    return withRank(value, body.input(input).type().tensor_type().shape().dim_size() == 1 ? 1 : 0);
  };
  try {
    OpenRanks open;
    const ItemTurn result = loopOverItems(graph, limit, starts, first, [&](Dim turn, const OnnxValues& state) {
      OnnxValues inputs = {asDeclared(0, fromSize(graph, turn)), asDeclared(1, scalar(graph, DType::Bool, 1))};
      inputs.insert(inputs.end(), state.begin(), state.end());
      const OnnxValues outputs = node.call("body", inputs);
      ItemTurn next = turnFrom(node, outputs, 1, state.size(), &open);
      next.goesOn = truthOf(node, outputs[0]);
      return next;
    });
    return outputsOf(node, result, open);
  } catch (const UserError& error) {
    failWhenReached(graph, both(starts, limit ? isLess(0, *limit) : 1), error);
    ItemTurn untouched = {first};
    for (int i = firstRow; i < body.output_size(); ++i) untouched.rows.push_back(emptyStack(graph, body.output(i)));
    return outputsOf(node, untouched);
  }
}

/// An entry of an attribute that has one for each scan input or output, and is all 0 when left out.
int64_t entryOf(const Node& node, std::string_view attribute, size_t number) {
  const std::vector<int64_t> entries = node.integers(attribute);
  if (!entries.empty() && number >= entries.size()) node.fail({"its attribute '{}' is too short", attribute});
  return entries.empty() ? 0 : entries[number];
}

Value reversedIf(bool condition, Value x) { return condition ? slice(x, 0, x.size(0) - 1, x.size(0), -1) : x; }

/// Runs the body over the first axis of the scan inputs, which is `length` long.
ItemTurn scanRows(const ValueNode& node, const OnnxValues& first, const std::vector<Value>& scanned, Dim length,
                  OpenRanks* open = nullptr) {
  const std::string_view directions = node.opset() < 9 ? "directions" : "scan_input_directions";
  return loopOverItems(node.graph(), length, 1, first, [&](Dim turn, OnnxValues inputs) {
    for (size_t i = 0; i < scanned.size(); ++i) {
      inputs.emplace_back(pick(scanned[i], 0, entryOf(node, directions, i) != 0 ? length - 1 - turn : turn));
    }
    return turnFrom(node, node.call("body", inputs), 0, first.size(), open);
  });
}

/// The number of the first scan input, given that of the first state.
size_t firstScanInput(const ValueNode& node, int64_t firstState) {
  const int64_t count = node.integer("num_scan_inputs");
  if (count < 1 || count > std::ssize(node.onnxValues()) - firstState) {
    node.fail({"it has {} inputs, but 'num_scan_inputs' is {}", node.onnxValues().size(), count});
  }
  return node.onnxValues().size() - count;
}

/// In opset 8 every input and output has a batch axis first, and each sequence of the batch has its own length.
OnnxValues batchedScan(const ValueNode& node) {
  Graph& graph = node.graph();
  const size_t firstScanned = firstScanInput(node, 1);
  const Value leader = node.tensorInput(firstScanned);
  if (leader.rank() < 2) node.fail({"a scan input has shape {}, but needs rank 2 or more", leader.shape()});
  const Dim longest = leader.size(1);
  std::vector<Value> inputs;
  for (size_t i = 1; i < node.onnxValues().size(); ++i) {
    const Value x = node.tensorInput(i);
    const int shared = i < firstScanned ? 1 : 2;
    const Shape shape = join(slice(leader.shape(), 0, shared), slice(x.shape(), std::min(shared, x.rank())));
    inputs.push_back(conform(x, shape, fmt::format("its input {}", i)));
  }
  const Value lengths = node.hasItem(0) ? conform(node.tensorInput(0), {leader.size(0)}, "'sequence_lens'") : Value();

  const LoopResult batch = loop(graph, leader.size(0), 1, {}, [&](Dim sequence, const Bundle&) {
    const Dim length = lengths ? node.elements(pick(lengths, 0, sequence))[0] : longest;
    node.require(isWithin(length, 0, longest + 1), {"a sequence's length is {}, but must be 0 to {}", length, longest});
    OnnxValues first;
    std::vector<Value> scanned;
    for (const Value input : inputs) {
      if (first.size() + 1 < firstScanned) {
        first.emplace_back(pick(input, 0, sequence));
      } else {
        scanned.push_back(pick(input, 0, sequence));
      }
    }
    const ItemTurn result = scanRows(node, first, scanned, length);
    Turn turn = {.rows = turnFrom(node, result.state, 0, 0).rows};
    for (const Value stack : result.rows) {
      turn.rows.push_back(
          pad(stack, replaced(stack.shape(), 0, longest), std::identity(), scalar(graph, stack.dtype(), 0)));
    }
    return turn;
  });
  return {batch.stacks.begin(), batch.stacks.end()};
}

OnnxValues scanOperator(const ValueNode& node) {
  if (node.opset() < 9) return batchedScan(node);
  const size_t carried = firstScanInput(node, 0);
  std::vector<Value> scanned;
  for (size_t i = carried; i < node.onnxValues().size(); ++i) {
    const Value x = node.tensorInput(i);
    scanned.push_back(moveAxis(x, node.axis(entryOf(node, "scan_input_axes", i - carried), x.rank()), 0));
    const Dim length = scanned.back().size(0);
    node.require(isEqual(length, scanned[0].size(0)),
                 {"its scan inputs have the lengths {} and {}", scanned[0].size(0), length});
  }
  const OnnxValues first(node.onnxValues().begin(), node.onnxValues().end() - std::ssize(scanned));
  OpenRanks open;
  ItemTurn result = scanRows(node, first, scanned, scanned[0].size(0), &open);
  for (const OpenRank& output : open) {
    if (entryOf(node, "scan_output_axes", output.row) != 0) node.refuse("an axis for a scan output of run-time rank");
  }
  for (size_t i = 0; i < result.rows.size() - open.size(); ++i) {
    const Value stack = reversedIf(entryOf(node, "scan_output_directions", i) != 0, result.rows[i]);
    result.rows[i] = moveAxis(stack, 0, node.axis(entryOf(node, "scan_output_axes", i), stack.rank()));
  }
  return outputsOf(node, result, open);
}

}  // namespace

std::vector<ValueOperator> controlOperators() {
  return {
      {"Identity", [](const ValueNode& node) { return OnnxValues{node.onnxValue(0)}; }, "", true},
      {"If", ifOperator},
      {"Loop", loopOperator},
      {"Scan", scanOperator},
  };
}

}  // namespace vmx::compiler
