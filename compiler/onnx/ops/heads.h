#pragma once

#include "compiler/onnx/node.h"

// What the attention operators share. A tensor "by head" is [batch, heads, positions, features].
namespace vmx::compiler {

/// The attribute of that name, which must be positive.
int64_t headCount(const Node& node, std::string_view attribute);
/// An input that must have this rank.
Value inputOfRank(const Node& node, size_t number, int rank);
/// Refuses the node if it has an input from `first` on.
void refuseInputsFrom(const Node& node, size_t first);

/// [batch, positions, heads * features] by head.
Value splitHeads(const Node& node, Value x, Dim heads);
Value joinHeads(Value x);

/// The scaled products [batch, heads, queries, keys], in float32 or wider. The key may have fewer heads than the query,
/// each of which then serves a group of neighbours.
Value scoresOf(const Node& node, Value query, Value key);
/// [batch, queries, heads * features], in the value's dtype. It is 0 where `isHidden`, [batch, heads, queries, 1],
/// holds.
Value weighValues(const Node& node, Value weights, Value value, Value isHidden = {});

/// Turns pairs of the first 2 n features of x, which is by head, by angles whose cosines and sines are
/// [batch, positions, n]. A pair is two neighbours if `interleaved`, and else lies n apart.
Value rotate(const Node& node, Value x, Value cosines, Value sines, bool interleaved);
/// The rows of a table [positions, n] at positions that may not count from the back.
Value rowsAt(Value table, Value positions);

}  // namespace vmx::compiler
