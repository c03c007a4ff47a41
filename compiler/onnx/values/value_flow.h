#pragma once

#include <functional>
#include <optional>

#include "compiler/onnx/values/onnx_value.h"

// Branches and loops over ONNX values, which may differ in rank, in length and in being there at all.
namespace vmx::compiler {

/// Adds the ops of a branch. It may be called more than once.
using Branch = std::function<OnnxValues()>;

/// A branch that is wrong for its shapes fails only the runs that take it.
OnnxValues branch(Graph& graph, Dim condition, const Branch& first, const Branch& second);

/// Fails the runs in which `isReached` holds with an InvalidModel error, and throws any other again.
void failWhenReached(Graph& graph, Dim isReached, const UserError& error);

/// What one turn gives or, with the rows of all turns stacked, what the whole loop does.
struct ItemTurn {
  OnnxValues state;
  std::vector<Value> rows;
  Dim goesOn = 1;
};

ItemTurn loopOverItems(Graph& graph, std::optional<Dim> limit, Dim starts, const OnnxValues& first,
                       const std::function<ItemTurn(Dim turn, const OnnxValues& state)>& body);

}  // namespace vmx::compiler
