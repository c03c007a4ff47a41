#pragma once

#include <functional>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "compiler/ir/graph.h"

namespace vmx::compiler {

/// Builds a graph's body anew, op by op, which puts it into canonical form with all that the scope has learned.
/// Within a region the static ops come first.
class Rewriter {
 public:
  /// Gets an old op with one result and that result's new value; gives the value to use instead, or none.
  using Rule = std::function<Value(const Op& old, Value rebuilt, const Rewriter& rewriter)>;

  /// Each part may be empty.
  struct Edits {
    Rule rule;
    /// Whether to leave out an old op that has no results.
    std::function<bool(const Op& old)> drops;
    /// May add ops at the end of the region that replaces an old inner one.
    std::function<void(const Region& old, const Rewriter& rewriter)> atEnd;
    /// Gives what to use for an expression in an old op's attributes and types.
    std::function<Dim(const Op& old, Dim)> changeDim;
  };

  /// Applies the edits to every op, and then removes dead code.
  static void edit(Graph& graph, const Edits& edits);
  static void run(Graph& graph, const Rule& rule) { edit(graph, {.rule = rule}); }

  /// A graph that can be changed without changing the original.
  static std::unique_ptr<Graph> copy(const Graph& original);

  /// The new value of an old one whose op has been passed.
  Value operator()(Value old) const { return values_.at(old); }

 private:
  Rewriter(Graph& graph, const Edits& edits, bool dropDead, const Region& old);

  void rebuildOps(const Region& old);
  void rebuild(const Op& old);

  Graph& graph_;
  const Edits& edits_;
  std::vector<bool> live_;            // by the old ops' ids; empty if all are kept
  std::unordered_set<Value> unused_;  // results of branches
  std::unordered_map<Value, Value> values_;
};

/// Copies static values, with all that they are computed from, into another graph.
std::vector<Value> copyStatic(const std::vector<Value>& values, Graph& into);

/// Whether any op, in any region, is one of these primitives.
template <typename... Primitives>
bool holdsAny(const Graph& graph) {
  bool found = false;
  forEachOp(graph.body(), [&](const Op& op) { found = found || op.is<Primitives...>(); });
  return found;
}

/// The ops that use each value.
class Users {
 public:
  explicit Users(const Graph& graph);

  /// Each op once, in order. The op that owns a region is among the users of all that the region takes from outside
  /// or hands out.
  const std::vector<const Op*>& of(Value value) const;

 private:
  std::unordered_map<Value, std::vector<const Op*>> users_;
};

}  // namespace vmx::compiler
