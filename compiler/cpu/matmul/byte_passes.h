#pragma once

#include <functional>

#include "compiler/codegen/code.h"

// Without VNNI, the quickest way to multiply bytes sums pairs of products in 16 bits, which can saturate. It cannot if
// no pair of the unsigned bytes adds up to more than 256, and after a ReLU few do. So a tile looks at its left
// operand, and takes that way where it is exact. Otherwise it splits the operand once, and makes a pass for the even
// bytes and one for the odd.
namespace vmx::compiler {

/// Neighbouring words of a row of the left operand, from the row's `first` on.
struct ByteRun {
  Val row;
  Val first;
  Val words;
  Val count;
};

struct BytePasses {
  std::function<void(const std::function<void(const ByteRun&)>&)> forRuns;
  Val depth;
  /// Room for the split operand, in which each row has `depth` words of even bytes and then as many of odd ones.
  Val halves;
  /// Multiplies the operand as it lies, in the quick way.
  Code::Body multiplyWhole;
  /// Multiplies one half, which starts at `left`. Pass 1, of the odd bytes, adds to the sums of pass 0.
  std::function<void(int pass, Val left)> multiplyHalf;
};

void emitBytePasses(Code& code, int lanes, const BytePasses& passes);

}  // namespace vmx::compiler
