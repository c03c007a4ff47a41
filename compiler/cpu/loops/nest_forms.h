#pragma once

#include <optional>

#include "compiler/cpu/evaluator.h"

// The nests that have a schedule of their own. Each form is recognised by how the nest addresses memory.
namespace vmx::compiler {

/// A window slides over a tensor that the innermost loop reads along memory: a pool, or a convolution with narrow
/// groups. That loop runs over the channels if they come last, and else over the columns of the image.
struct WindowNest {
  Expr reduction = nullptr;
  Expr sample = nullptr;  // a load
  Expr factor = nullptr;  // of the sample; null for 1
  /// The position of the loop before the innermost, whose steps make a row of output positions.
  int row = 0;
  /// The position and the extent of the reduced axis that is unrolled: a row of taps.
  int tap = 0;
  int taps = 1;
  /// Where the sample counts: the part that is the same along a row of taps and output positions, and the rest.
  Dim rowInside = 1;
  Dim columnInside = 1;
  /// How far the sample moves with a step along each of those rows.
  Dim outputStride;
  Dim tapStride;
};
std::optional<WindowNest> asWindowNest(const NestSpec& nest);
/// The offset of the first sample of the row that the outer loop variables name. It may lie in the padding.
Dim firstSampleOf(const NestSpec& nest, const WindowNest& window);
/// How many elements from there on hold all of the row's samples. None unless they all lie further on.
std::optional<Dim> reachOf(const NestSpec& nest, const WindowNest& window);
Shape itemsOf(const NestSpec& nest, const WindowNest& window);
void emitNest(Evaluator& e, const NestSpec& nest, const WindowNest& window);

/// Elementwise work that writes memory along its innermost loop, but is computed along the loop `across`: because it
/// reads along that, or because the innermost loop is very short.
struct TransposingNest {
  int across = 0;
  bool interleaves = false;
};
std::optional<TransposingNest> asTransposingNest(const NestSpec& nest);
Shape itemsOf(const NestSpec& nest, const TransposingNest& form);
void emitNest(Evaluator& e, const NestSpec& nest, const TransposingNest& form);

}  // namespace vmx::compiler
