#pragma once

#include <optional>

#include "compiler/ir/graph.h"

// Every spelling of quantisation meets in op::Dequantize and op::Quantize.
namespace vmx::compiler {

/// Integer codes that stand for (codes - zero) * scale. The zero point, the scale or both may be missing.
struct Encoding {
  Value codes;
  Value zero;
  Value scale;
  // See op::Dequantize.
  int64_t block = 0;
  bool inEachRun = false;
};

/// float32 with a scale, and else int32. The zero point and the scale are broadcast to the codes.
Value dequantize(const Encoding& encoding);
/// Of float32, to the dtype of `zero`, which is int8 or uint8. The last two are broadcast to x.
Value quantize(Value x, Value scale, Value zero);

/// Whether the value is an op::Dequantize, or a view of one.
bool isEncoded(Value value);
/// The encoding of such a value, with every part in the value's shape.
std::optional<Encoding> encodingOf(Value value);

}  // namespace vmx::compiler
