#pragma once

#include <limits>

#include "compiler/onnx/node.h"

// What the lowerings that compute with floats share.
namespace vmx::compiler {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// A narrow float as float32, so that a formula of several steps is rounded to it only once.
inline Value widened(Value x) { return cast(x, accumulatorOf(x.dtype())); }
/// Like widened, and an integer as float64.
inline Value asReal(Value x) { return isFloat(x.dtype()) ? widened(x) : cast(x, DType::F64); }

inline Value roundToEven(Value x) { return map(ScalarOp::Round, {x}); }
inline Value expm1(Value x) { return map(ScalarOp::Expm1, {x}); }
inline Value log1p(Value x) { return map(ScalarOp::Log1p, {x}); }
/// exp(x) alone would overflow from x = 89.
inline Value softplus(Value x) { return max(x, 0) + log1p(exp(-abs(x))); }
inline Value hardSigmoid(Value x, double alpha, double beta) { return min(max(x * alpha + beta, 0), 1); }
Value geluByTanh(Value x);

/// A cast that follows the node's `saturate` and `round_mode`, which concern the 8-bit floats.
Value castAsAsked(const Node& node, Value x, DType dtype);

}  // namespace vmx::compiler
