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
  /// The nest has one reduction, which runs along the lanes for one result after another. The totals of a vector of
  /// results are then folded together, and its epilogue works on that vector.
  bool foldsRows = false;
};

/// Runs `body` with the nest's loop variables bound to each point or vector of a work item.
void forPointsOf(Evaluator& e, const NestSpec& nest, const NestLayout& layout, std::span<const Val> item,
                 const std::vector<Expr>& hoisted, const Evaluator::Body& body);

/// Null unless the nest has just one, which gives each point a result of its own.
Expr onlyReductionOf(const NestSpec& nest);

/// The stages that serve a long reduction better than the nest's `plain` one, or else that.
std::vector<Stage> withTunedReduction(Stage plain, const NestSpec& nest, NestLayout layout);

}  // namespace vmx::compiler
