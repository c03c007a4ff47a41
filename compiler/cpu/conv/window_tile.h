// The matmul at the heart of a convolution on the CPU. Its left rows are windows that it reads where they lie.

#pragma once

#include "compiler/cpu/evaluator.h"
#include "compiler/cpu/isa/microkernel.h"

namespace vmx::compiler {

/// The most rows of a tile on any processor.
inline constexpr int kMostWindowRows = 8;

/// sums[rows, columns] (+)= windows[rows, runs * length] * weights[runs * length, columns]. A window is made of runs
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
  Val sums;  // has room for the form's rows
  Val accumulates;
  /// For floats, a chain of additions takes this many runs, or this many elements of one.
  Val chainRuns;
  Val chainLength;
  /// For each element of a window, it fetches `fetchStep` more bytes from `fetch` on into the second-level cache.
  Val fetch;
  Val fetchStep;
  /// For each element, its register blocks also fetch up to one cache line, at the next of these addresses.
  Val fetchList;
  /// For bytes, room for twice the windows and for kMostWindowRows int64.
  Val halves;

  std::vector<Val*> values() {
    return {&image, &rowOffsets,  &runOffsets, &runMasks,    &zeros, &runs,      &length,    &weights,
            &sums,  &accumulates, &chainRuns,  &chainLength, &fetch, &fetchStep, &fetchList, &halves};
  }
};

/// What is known of a tile while compiling.
struct WindowTileForm {
  OperandTypes types;
  int rows = 0;       // the most
  int64_t width = 0;  // of the rows of the weights and the sums
  int64_t columns = 0;
  bool singleElements = false;  // `length` is 1
  int steps = 1;                // of one iteration of its loop; they divide `length` and `chainLength`
  bool isOneRun = false;        // `runs` is 1
  bool isOneChain = false;      // a chain takes all runs, whole
  bool masked = true;           // else `runMasks` is ignored
  bool isZipped = false;        // the weights have been through zipPanel; `steps` is even
};

/// The most steps that an iteration of the loop should take, for runs of that length.
int stepsOf(const Microkernel& microkernel, const Processor& processor, Dim length);
/// The most rows of a tile in a panel of that width.
int tileRowsOf(const Microkernel& microkernel, const Processor& processor, int64_t panelWidth);

/// Multiplies at least the first `rows` of the form's rows, through functions that all kernels of a module share.
void multiplyWindowTile(Evaluator& e, const WindowTile& tile, const WindowTileForm& form, Val rows);

}  // namespace vmx::compiler
