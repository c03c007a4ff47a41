#pragma once

#include "compiler/cpu/evaluator.h"

namespace vmx::compiler {

/// How a nest that has no form of its own is cut into work items and vectors.
struct NestLayout {
  Shape items;
  bool hasLanes = false;
  int64_t block = 0;  // 0 if an item is a whole row
  /// Several vectors go through a long reduction together, so that its additions do not wait for one another.
  bool isWide = false;
  /// The loops from here on share their reductions, as the parts of a norm's row do, and so lie within one item.
  int firstSharing = 0;
};

/// Runs `body` with the nest's loop variables bound to each point or vector of a work item.
void forPointsOf(Evaluator& e, const NestSpec& nest, const NestLayout& layout, std::span<const Val> item,
                 const std::vector<Expr>& hoisted, const Evaluator::Body& body);

/// The stages that serve a long reduction better than the nest's `plain` one, or else that.
std::vector<Stage> withTunedReduction(Stage plain, const NestSpec& nest, NestLayout layout);

}  // namespace vmx::compiler
