#pragma once

#include "compiler/cpu/factors.h"

// The product at the heart of a convolution on the CPU. Its left rows are windows that it reads where they lie.
namespace vmx::compiler {

/// The most rows of a tile on any target.
inline constexpr int kMostWindowRows = 8;

/// result[rows, columns] (+)= windows[rows, runs * length] * weights[runs * length, columns]. A window is made of runs
/// of neighbouring elements. Offsets and strides are in elements.
struct WindowTile {
  Val image;
  Val rowOffsets;  // int64, kMostWindowRows of them, all of real windows
  Val runOffsets;  // int64
  /// An int64 for each run, with the bits of the rows that have it. The others read `zeros`.
  Val runMasks;
  Val zeros;
  Val runs;
  Val length;
  Val weights;
  Val result;  // has room for tileRowsOf() rows
  Val accumulate;
  /// For each element of a window, it fetches `fetchStep` more bytes from `fetch` on into the second-level cache.
  Val fetch;
  Val fetchStep;
  /// For each element, its strips also fetch up to one cache line, at the next of these addresses.
  Val fetchList;
  /// For bytes, room for twice the windows and for kMostWindowRows int64.
  Val halves;
};

/// What is known of a tile while compiling.
struct WindowTileForm {
  int64_t width = 0;  // of the rows of the weights and the result
  int64_t columns = 0;
  bool singleElements = false;  // `length` is 1
  int steps = 1;                // of one turn of its loop; they divide `length`
  bool masked = true;           // else `runMasks` is ignored
  Factors factors = Factors::F32;
};

/// The most steps that a turn of the loop should take, for runs of that length.
int stepsOf(const CpuTarget& target, Dim length);
/// The most rows of a tile in a panel of that width.
int tileRowsOf(const CpuTarget& target, int64_t panelWidth);

/// Multiplies at least the first `rows` of `mostRows` rows, through functions that all kernels of a module share.
void multiplyWindowTile(Evaluator& e, const WindowTile& tile, const WindowTileForm& form, Val rows, int mostRows);

}  // namespace vmx::compiler
