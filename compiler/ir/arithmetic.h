#pragma once

#include <string_view>
#include <vector>

#include "compiler/ir/graph.h"

// Builders of the ops that compute. Operands broadcast as in NumPy, and a plain number takes the other's dtype.
namespace vmx::compiler {

/// Operands of different dtypes are a UserError.
Value map(ScalarOp op, std::vector<Value> operands);
inline bool isMap(Value value, ScalarOp op) { return value.op().is<op::Map>() && value.madeBy<op::Map>()->op == op; }
Value cast(Value x, DType dtype);
/// Like cast, but later ops see the rounded result even if it is float16; see keepFloat32.
Value castRounding(Value x, DType dtype);
Value bitcast(Value x, DType dtype);

/// A tensor or a plain number.
class Operand {
 public:
  Operand(Value value) : value_(value) {}
  Operand(double number) : number_(number) {}

  /// A number takes the dtype of `other`, which must then be a tensor.
  Value beside(const Operand& other) const;

 private:
  Value value_;
  double number_ = 0;
};

Value map(ScalarOp op, const Operand& a, const Operand& b);

/// Keeps the operators below away from expressions that hold no tensor.
template <typename A, typename B>
concept TensorOperands =
    (std::same_as<A, Value> && std::convertible_to<B, Operand>) || (std::is_arithmetic_v<A> && std::same_as<B, Value>);

#define VMX_BINARY(name, op, left, right)  \
  template <typename A, typename B>        \
    requires TensorOperands<A, B>          \
  Value name(A a, B b) {                   \
    return map(ScalarOp::op, left, right); \
  }
VMX_BINARY(operator+, Add, a, b)
VMX_BINARY(operator-, Sub, a, b)
VMX_BINARY(operator*, Mul, a, b)
VMX_BINARY(operator/, Div, a, b)
VMX_BINARY(operator&, And, a, b)
VMX_BINARY(operator|, Or, a, b)
VMX_BINARY(operator^, Xor, a, b)
VMX_BINARY(operator<, Less, a, b)
VMX_BINARY(operator>, Less, b, a)
VMX_BINARY(operator<=, AtMost, a, b)
VMX_BINARY(operator>=, AtMost, b, a)
VMX_BINARY(equal, Equal, a, b)
VMX_BINARY(min, Min, a, b)
VMX_BINARY(max, Max, a, b)
VMX_BINARY(pow, Pow, a, b)
#undef VMX_BINARY

inline Value operator-(Value x) { return map(ScalarOp::Neg, {x}); }
inline Value operator~(Value x) { return map(ScalarOp::Not, {x}); }
inline Value abs(Value x) { return map(ScalarOp::Abs, {x}); }
inline Value floor(Value x) { return map(ScalarOp::Floor, {x}); }
inline Value ceil(Value x) { return map(ScalarOp::Ceil, {x}); }
inline Value sqrt(Value x) { return map(ScalarOp::Sqrt, {x}); }
inline Value exp(Value x) { return map(ScalarOp::Exp, {x}); }
inline Value log(Value x) { return map(ScalarOp::Log, {x}); }
inline Value tanh(Value x) { return map(ScalarOp::Tanh, {x}); }
inline Value sigmoid(Value x) { return 1 / (1 + exp(-x)); }
inline Value isNan(Value x) { return ~equal(x, x); }
Value where(Value condition, const Operand& a, const Operand& b);

/// x, with a failure of the run wherever `ok` is false. Each `{}` in `format` shows an element of an integer tensor.
Value checked(Value x, Value ok, std::string_view format, const std::vector<Value>& shown = {});

/// The dtype in which sums of `dtype` are taken: narrow floats are widened.
DType accumulatorOf(DType dtype);

/// Combines along distinct axes by Add, Mul, Min or Max. With `keep` they stay, with size 1.
Value reduce(ScalarOp combine, Value x, std::vector<int> axes, bool keep);
inline Value sum(Value x, std::vector<int> axes, bool keep) { return reduce(ScalarOp::Add, x, std::move(axes), keep); }
Value mean(Value x, const std::vector<int>& axes, bool keep);
/// Running totals along an axis, by Add or Mul.
Value scan(ScalarOp combine, Value x, int axis);
/// The axes from `first` on.
std::vector<int> axesFrom(int first, int rank);

/// NumPy's matmul.
Value matmul(Value a, Value b);
Value softmax(Value x, int axis);
/// op::Normalize over all axes from `firstAxis` on.
Value normalize(Value x, int firstAxis, double epsilon, bool centered);

}  // namespace vmx::compiler
