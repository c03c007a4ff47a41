#pragma once

#include "compiler/codegen/code.h"

namespace vmx::compiler {

inline Val advanceFloats(Val pointer, Val count) { return advance(pointer, count, Kind::F32); }

/// For numbers that are not negative.
inline Val ceilDiv(Val a, Val b) { return divideUnsigned(a + b - 1, b); }

struct Share {
  Val first;
  Val count;
};

/// Shares out things as evenly as can be.
class EvenShares {
 public:
  EvenShares(Val things, Val shares)
      : least_(divideUnsigned(things, max(shares, 1))), longer_(things - least_ * shares) {}

  Share operator[](Val number) const {
    return {number * least_ + min(number, longer_), least_ + convert(number < longer_, Kind::I64)};
  }
  /// The number of the share that holds a thing.
  Val holding(Val thing) const {
    const Val inLonger = longer_ * (least_ + 1);
    return select(thing < inLonger, divideUnsigned(thing, least_ + 1),
                  longer_ + divideUnsigned(thing - inLonger, max(least_, 1)));
  }

 private:
  Val least_;
  Val longer_;
};

}  // namespace vmx::compiler
