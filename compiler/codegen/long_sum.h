#pragma once

#include <limits>

#include "compiler/codegen/code.h"

namespace vmx::compiler {

/// The most terms that are added up plainly before their sum goes into a LongSum. Their error stays within a few ulps.
inline constexpr int64_t kTermsInBlock = 32;

/// A sum of floats whose error does not grow with its length, by Kahan's compensation.
class LongSum {
 public:
  explicit LongSum(Val zero) : LongSum(zero, zero) {}
  /// Goes on from what get() and lost() gave.
  LongSum(Val total, Val lost) : total_(total), lost_(lost) {}

  void add(Val term) const {
    const Val before = total_.get();
    const Val corrected = term + lost_.get();
    const Val after = before + corrected;
    total_.set(after);
    // The correction for an infinite total would be NaN.
    lost_.set(select(abs(after) < std::numeric_limits<double>::infinity(), corrected - (after - before), 0));
  }
  Val get() const { return total_.get(); }
  Val lost() const { return lost_.get(); }

 private:
  Variable total_;
  Variable lost_;
};

}  // namespace vmx::compiler
