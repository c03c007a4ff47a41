#pragma once

#include <optional>

#include "compiler/cpu/evaluator.h"

// The nests that have a schedule of their own. Each form is recognised by how the nest addresses memory.
namespace vmx::compiler {

/// A float32 window slides over a tensor whose innermost loop is contiguous: a pool or a depthwise convolution. The
/// loop before that one runs along a row.
struct WindowNest {
  Expr reduction = nullptr;
  Expr sample = nullptr;  // a load
  Expr factor = nullptr;  // of the sample, the same along a row; null for 1
  /// Where the sample counts: the part that is the same along a row of taps and output positions, and the rest.
  Dim rowInside = 1;
  Dim columnInside = 1;
  /// How far the sample moves with a step along the row, and with one of the last reduced axis.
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

/// Elementwise work that writes memory along its innermost loop, but reads it along the loop `across`.
struct TransposingNest {
  int across = 0;
};
std::optional<TransposingNest> asTransposingNest(const NestSpec& nest);
Shape itemsOf(const NestSpec& nest, const TransposingNest& form);
void emitNest(Evaluator& e, const NestSpec& nest, const TransposingNest& form);

}  // namespace vmx::compiler
