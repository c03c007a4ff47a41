#pragma once

#include <utility>
#include <vector>

#include "compiler/ir/graph.h"

namespace vmx::compiler {

/// Sets the origins that added ops get, until the end of a block, however that is left.
class ScopedOrigins {
 public:
  ScopedOrigins(Graph& graph, std::vector<const Origin*> origins) : graph_(graph), before_(graph.origins()) {
    graph.setOrigins(std::move(origins));
  }
  ScopedOrigins(const ScopedOrigins&) = delete;
  ScopedOrigins& operator=(const ScopedOrigins&) = delete;
  ~ScopedOrigins() { graph_.setOrigins(std::move(before_)); }

 private:
  Graph& graph_;
  std::vector<const Origin*> before_;
};

}  // namespace vmx::compiler
