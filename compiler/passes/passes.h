#pragma once

#include <functional>
#include <string_view>

#include "compiler/ir/graph.h"

// The passes that know no target.
namespace vmx::compiler {

/// Runs passes on a graph, and verifies it after each.
class PassRunner {
 public:
  using AfterPass = std::function<void(std::string_view name, const Graph&)>;

  PassRunner(Graph& graph, AfterPass afterPass) : graph_(graph), afterPass_(std::move(afterPass)) {}
  void operator()(std::string_view name, const std::function<void(Graph&)>& pass) const;

 private:
  Graph& graph_;
  AfterPass afterPass_;
};

/// All the passes below, in their order.
void optimize(const PassRunner& run);

/// Restates the graph with all that importing it has shown about the sizes, and removes dead code.
void simplifyGraph(Graph& graph);
/// Passes float32 from one float16 operator to the next.
void keepFloat32(Graph& graph);
/// Replaces the static values that the rest of the graph uses by constants, if they have at most `maxElements`.
void foldConstants(Graph& graph, int64_t maxElements);
/// Lets views and max pools between a Dequantize and a Quantize work on the codes.
void keepCodes(Graph& graph);
void pinBroadcasts(Graph& graph);
void growCaches(Graph& graph);
// These two are for a target whose VM has the instructions `slide` and `renew`.
/// Like growCaches, for caches that also drop their oldest rows.
void slideCaches(Graph& graph);
void renewCaches(Graph& graph);
void viewRotations(Graph& graph);
void findComposites(Graph& graph);
/// Moves the constant scales and shifts after a convolution into its weights and one bias.
void foldAffineSteps(Graph& graph);
void mergeProjections(Graph& graph);

}  // namespace vmx::compiler
