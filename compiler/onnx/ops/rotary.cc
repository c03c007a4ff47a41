// Rotary position embeddings, in ONNX's form and in ONNX Runtime's.

#include "compiler/onnx/model/runtime_schemas.h"
#include "compiler/onnx/operators.h"
#include "compiler/onnx/ops/heads.h"

namespace vmx::compiler {
namespace {

/// `anglesFrom` gives the rows [batch, positions, n] of a table.
Value rotateInput(const Node& node, Dim heads, size_t firstTable, const std::function<Value(Value)>& anglesFrom) {
  const Value input = node.input(0, 3);
  const Value x = input.rank() == 4 ? input : splitHeads(node, input, heads);
  const Dim turned = node.integer("rotary_embedding_dim") > 0 ? node.integer("rotary_embedding_dim") : x.size(3);
  node.require(isEqual(floorMod(turned, 2), 0), {"{} features do not make pairs", turned});
  auto angles = [&](size_t number) {
    const Value rows = anglesFrom(node.input(number));
    const Dim pairs = floorDiv(turned, 2);
    node.require(isAtMost(pairs, rows.size(2)), {"its table has {} angles, but needs {}", rows.size(2), pairs});
    return slice(rows, 2, 0, pairs);
  };
  const Value y = rotate(node, x, angles(firstTable), angles(firstTable + 1), node.flag("interleaved"));
  return input.rank() == 4 ? y : joinHeads(y);
}

Value rotaryEmbedding(const Node& node) {
  for (const size_t table : {1, 2}) inputOfRank(node, table, node.hasInput(3) ? 2 : 3);
  const Dim heads = node.input(0).rank() == 4 ? 1 : headCount(node, "num_heads");
  return rotateInput(node, heads, 1,
                     [&](Value table) { return node.hasInput(3) ? rowsAt(table, inputOfRank(node, 3, 2)) : table; });
}

Value runtimeRotaryEmbedding(const Node& node) {
  for (const size_t table : {2, 3}) inputOfRank(node, table, 2);
  const Value x = node.input(0, 3);
  const Dim length = x.size(x.rank() == 4 ? 2 : 1);
  const Dim pairs = node.input(2).size(1);
  const bool turnsPart = node.integer("rotary_embedding_dim") > 0;
  const Dim heads = x.rank() == 3 && turnsPart ? headCount(node, "num_heads") : floorDiv(x.size(2), 2 * pairs);
  if (x.rank() == 3 && node.integer("num_heads") > 0) {
    node.require(isEqual(heads, node.integer("num_heads")), {"its tables of {} angles do not fit its heads", pairs});
  }
  // A single number is the position of the first token.
  const Value positions = node.input(1).rank() <= 1
                              ? cast(node.scalarInput(1), DType::I64) + iota(node.graph(), {1, length}, 1)
                              : conform(node.input(1), {x.size(0), length}, "its input 1");
  return rotateInput(node, heads, 2, [&](Value table) { return rowsAt(table, positions); });
}

}  // namespace

std::vector<Operator> rotaryOperators() {
  return {
      {"RotaryEmbedding", rotaryEmbedding},
      {"RotaryEmbedding", runtimeRotaryEmbedding, kMicrosoftDomain},
  };
}

}  // namespace vmx::compiler
