#pragma once

#include <functional>
#include <string_view>

#include "compiler/ir/graph.h"

namespace vmx::compiler {

/// Runs all passes in their order, calling `afterPass` with the name of each.
void optimize(Graph& graph, const std::function<void(std::string_view pass)>& afterPass);

/// Restates the graph with all that importing it has shown about the sizes, and removes dead code.
void simplifyGraph(Graph& graph);
/// Passes float32 from one float16 operator to the next.
void keepFloat32(Graph& graph);
/// Replaces the static values that the rest of the graph uses by constants, if they have at most `maxElements`.
void foldConstants(Graph& graph, int64_t maxElements);
void pinBroadcasts(Graph& graph);
void growCaches(Graph& graph);
void viewRotations(Graph& graph);
/// Makes the ops between convolutions work channels-last, as those do.
void carryLayouts(Graph& graph);
void findComposites(Graph& graph);
/// Moves the constant scales and shifts after a convolution into its weights and one bias.
void foldAffineSteps(Graph& graph);
void flushSubnormalWeights(Graph& graph);
void mergeProjections(Graph& graph);
void packWeights(Graph& graph);
void shareTables(Graph& graph);
void narrowWeights(Graph& graph);
void arrangeCudaOperands(Graph& graph);

}  // namespace vmx::compiler
