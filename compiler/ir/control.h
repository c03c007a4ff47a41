#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "compiler/ir/graph.h"

// Builders of branches and loops. A size that differs between branches, or from turn to turn, becomes a symbol.
namespace vmx::compiler {

/// A symbol that the current node is to bind.
Dim newSymbol(Graph& graph, Interval range = kSizeRange);
/// An int64 scalar, which lies in `range`, as the VM reads it at run time.
Dim readNumber(Value number, Interval range);

/// What passes into or out of a region. The sizes are never negative.
struct Bundle {
  std::vector<Value> values;
  std::vector<Dim> sizes;
};

/// Adds an op::If over two regions whose results agree in dtype and rank, and whose sizes agree in number.
Bundle joinBranches(Graph& graph, Dim condition, Region first, Region second);

/// What one turn of a loop gives.
struct Turn {
  /// Agrees with the loop's first state in dtypes and ranks.
  Bundle state;
  /// Each is required to have the same shape in every turn.
  std::vector<Value> rows;
  Dim goesOn = 1;
};

struct LoopResult {
  Bundle state;
  /// The rows of all turns, along a new first axis.
  std::vector<Value> stacks;
};

/// Builds the ops of a turn, which counts from 0. It is called again whenever a size turns out to vary.
using LoopBody = std::function<Turn(Dim turn, const Bundle& state)>;

/// Makes at most `limit` turns, and none unless `starts`.
LoopResult loop(Graph& graph, std::optional<Dim> limit, Dim starts, const Bundle& first, const LoopBody& body);

}  // namespace vmx::compiler
