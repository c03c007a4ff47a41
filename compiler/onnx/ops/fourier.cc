// Fast Fourier transforms from the graph's own primitives, so that every target has them.
//
// A length that is known while compiling is split by its factors, after Cooley and Tukey, until each step is a matmul
// with a small constant matrix. An unknown power of two gets one such step and then a loop of Stockham's radix-2
// passes. Any other length becomes a convolution whose length is a power of two, after Bluestein.

#include "compiler/onnx/ops/fourier.h"

#include <bit>
#include <numbers>

#include "compiler/ir/arithmetic.h"
#include "compiler/ir/constants.h"
#include "compiler/ir/control.h"
#include "compiler/ir/views.h"

namespace vmx::compiler {
namespace {

constexpr int64_t kLargestRadix = 32;
/// A prime length up to this is quicker as one matmul than by Bluestein's three transforms.
constexpr int64_t kLargestPrimeRadix = 400;
/// After a first step of this radix, the passes work on whole vectors.
constexpr int64_t kFirstRadix = 16;

/// The second has both parts.
Complex operator*(const Complex& a, const Complex& b) {
  if (!a.imaginary) return {a.real * b.real, a.real * b.imaginary};
  return {a.real * b.real - a.imaginary * b.imaginary, a.real * b.imaginary + a.imaginary * b.real};
}

/// exp(sign * 2 pi i * steps / period), for int64 steps, in the dtype of `like`. Quarter turns are exact, so that the
/// bins of a real signal that must be real are.
Complex rootsOfUnity(Value steps, Dim period, int sign, Value like) {
  const Value whole = fromSize(steps.graph(), period, DType::F64);
  const Value turns = cast(steps, DType::F64) / whole;
  const Value angle = turns * (sign * 2 * std::numbers::pi);
  const Value cosine = where(equal(abs(turns - 0.5), 0.25), 0.0, map(ScalarOp::Cos, {angle}));
  const Value sine = where(equal(turns, 0.5), 0.0, map(ScalarOp::Sin, {angle}));
  return Complex{cosine, sine}.each([&](Value part) { return map(ScalarOp::Copy, {cast(part, like.dtype())}); });
}

/// The roots at the products of the two indices of a matrix.
Complex rootsAtProducts(const Shape& shape, Dim period, int sign, Value like) {
  auto product = [&](const Index& at) { return floorMod(at[0] * at[1], period); };
  return rootsOfUnity(tabulate(like.graph(), {DType::I64, shape}, product), period, sign, like);
}

Value exactProduct(Value x, Value matrix) {
  const Shape rows = slice(x.shape(), 0, -1);
  const Value product =
      x.graph().add(op::MatMul{.isExact = true}, {reshape(x, {elementCount(rows), x.size(-1)}), matrix},
                    {x.dtype(), {elementCount(rows), matrix.size(1)}});
  return reshape(product, join(rows, Shape{matrix.size(1)}));
}

/// The plain sums, as matmuls that give both parts side by side.
Complex directTransform(const Complex& x, Dim bins, int sign) {
  const Complex roots = rootsAtProducts({x.real.size(-1), bins}, x.real.size(-1), sign, x.real);
  Value parts = exactProduct(x.real, concat({roots.real, roots.imaginary}, 1));
  if (x.imaginary) parts = parts + exactProduct(x.imaginary, concat({-roots.imaginary, roots.real}, 1));
  return {slice(parts, parts.rank() - 1, 0, bins), slice(parts, parts.rank() - 1, bins, bins)};
}

/// The factor to split off next, or 1 if there is to be no split.
int64_t radixOf(int64_t length) {
  if (length <= kLargestRadix) return 1;
  for (int64_t radix = std::min(kLargestRadix, length / 4); radix > 1; --radix) {
    if (length % radix == 0) return radix;
  }
  for (int64_t radix = 2; radix <= kLargestPrimeRadix && radix * radix <= length; ++radix) {
    if (length % radix == 0) return radix;
  }
  return 1;
}

/// [rows, n] transformed in strides: [rows, n / radix, radix].
Complex firstStep(const Complex& x, int64_t radix, int sign) {
  const Shape split = {x.real.size(0), radix, floorDiv(x.real.size(1), radix)};
  return fourierTransform(x.each([&](Value part) { return swapLastAxes(reshape(part, split)); }), radix, sign);
}

Complex splitTransform(const Complex& x, int64_t radix, int sign) {
  const Dim length = x.real.size(1);
  const Dim rest = floorDiv(length, radix);
  const Complex turned = firstStep(x, radix, sign) * rootsAtProducts({rest, radix}, length, sign, x.real);
  return fourierTransform(turned.each(swapLastAxes), rest, sign).each([&](Value part) {
    return reshape(swapLastAxes(part), x.real.shape());
  });
}

/// Joins the transforms of length `done` in `state`, which is [2, rows, n], in pairs.
Value stockhamPass(Value state, Dim done, int sign) {
  Graph& graph = state.graph();
  const Dim pairs = floorDiv(state.size(2), 2 * done);
  const Shape shape = {2, state.size(1), pairs, 2, done};
  auto half = [&](int number, bool swapsParts) {
    return reindex(state, shape, [&](const Index& at) {
      return Index{swapsParts ? 1 - at[0] : at[0], at[1], (number * pairs + at[2]) * done + at[4]};
    });
  };
  auto alternating = [&](int axis) { return 1 - 2 * cast(iota(graph, shape, axis), state.dtype()); };
  const Complex roots = rootsOfUnity(iota(graph, {done}, 0), 2 * done, sign, state);
  const Value turned = half(1, false) * roots.real - alternating(0) * half(1, true) * roots.imaginary;
  return reshape(half(0, false) + alternating(3) * turned, state.shape());
}

/// Of [rows, n], where n is a power of two from kFirstRadix on.
Complex powerOfTwoTransform(const Complex& x, int sign) {
  const Dim length = x.real.size(1);
  if (length.isConstant()) return fourierTransform(x, length, sign);
  const Complex first =
      firstStep(x, kFirstRadix, sign).each([&](Value part) { return reshape(part, join(Shape{1}, x.real.shape())); });
  const Bundle start = {{concat({first.real, first.imaginary}, 0)}, {kFirstRadix}};
  const LoopResult result =
      loop(x.real.graph(), std::nullopt, isLess(kFirstRadix, length), start, [&](Dim, const Bundle& state) {
        const Dim done = max(state.sizes[0], kFirstRadix);
        return Turn{{{stockhamPass(state.values[0], done, sign)}, {2 * done}}, {}, isLess(2 * done, length)};
      });
  return {pick(result.state.values[0], 0, 0), pick(result.state.values[0], 0, 1)};
}

/// The least power of two that is neither below `size` nor below kFirstRadix.
Dim powerOfTwoFrom(Graph& graph, Dim size) {
  if (size.isConstant()) return static_cast<int64_t>(std::bit_ceil<uint64_t>(std::max(size.constant(), kFirstRadix)));
  const LoopResult result =
      loop(graph, std::nullopt, isLess(kFirstRadix, size), {{}, {1}}, [&](Dim, const Bundle& state) {
        return Turn{{{}, {2 * state.sizes[0]}}, {}, isLess(2 * state.sizes[0] * kFirstRadix, size)};
      });
  return kFirstRadix * max(result.state.sizes[0], 1);
}

/// Since 2jk = j^2 + k^2 - (k - j)^2, a transform is a convolution with a chirp, between two products with one.
Complex bluesteinTransform(const Complex& x, int sign) {
  Graph& graph = x.real.graph();
  const Dim rows = x.real.size(0);
  const Dim length = x.real.size(1);
  const Dim size = powerOfTwoFrom(graph, 2 * length - 1);
  const Value period = fromSize(graph, 2 * length);
  const Value squares = iota(graph, {length}, 0) * iota(graph, {length}, 0);
  const Complex chirp = rootsOfUnity(squares - squares / period * period, 2 * length, sign, x.real);

  // The filter is transformed as one more row.
  const Complex signal = (x * chirp).each([&](Value part) { return withLength(part, size); });
  const Complex filter = Complex{chirp.real, -chirp.imaginary}.each([&](Value part) {
    auto fromEitherEnd = [&](const Index& at) { return Index{min(at[1], size - at[1])}; };
    return pad(part, {1, size}, fromEitherEnd, scalar(graph, part.dtype(), 0));
  });
  const Complex spectra =
      powerOfTwoTransform({concat({signal.real, filter.real}, 0), concat({signal.imaginary, filter.imaginary}, 0)}, -1);
  const Complex product = spectra.each([&](Value part) { return slice(part, 0, 0, rows); }) *
                          spectra.each([&](Value part) { return pick(part, 0, rows); });
  const Value scale = 1 / fromSize(graph, size, x.real.dtype());
  return powerOfTwoTransform(product, 1).each([&](Value part) { return slice(part, 1, 0, length) * scale; }) * chirp;
}

/// One of two results of the shape of `like`.
Complex eitherTransform(Dim condition, Value like, const std::function<Complex()>& first,
                        const std::function<Complex()>& second) {
  auto branch = [&](const std::function<Complex()>& transform) {
    return like.graph().buildRegion([&](Region& region) {
      const Complex result = transform().each([&](Value part) { return reshape(part, like.shape()); });
      region.results = {result.real, result.imaginary};
    });
  };
  Region taken = branch(first);
  const Bundle joined = joinBranches(like.graph(), condition, std::move(taken), branch(second));
  return {joined.values[0], joined.values[1]};
}

Complex transformOfUnknownLength(const Complex& x, int sign) {
  const Dim rows = x.real.size(0);
  const Dim length = x.real.size(1);
  auto fast = [&] {
    const Dim power = powerOfTwoFrom(x.real.graph(), length);
    auto ofPower = [&] {
      return powerOfTwoTransform(x.each([&](Value part) { return reshape(part, {rows, power}); }), sign);
    };
    return eitherTransform(isEqual(power, length), x.real, ofPower, [&] { return bluesteinTransform(x, sign); });
  };
  // The matrix has to be made in each run, which many rows pay for.
  const Dim isShort = isAtMost(length, min(rows + kFirstRadix, kLargestPrimeRadix / 2));
  return eitherTransform(isShort, x.real, [&] { return directTransform(x, length, sign); }, fast);
}

}  // namespace

Value withLength(Value x, Dim length) {
  return pad(
      x, replaced(x.shape(), x.rank() - 1, length), [](const Index& at) { return at; },
      scalar(x.graph(), x.dtype(), 0));
}

Complex fourierTransform(const Complex& x, Dim bins, int sign) {
  const Shape shape = x.real.shape();
  const Dim length = shape.back();
  const int64_t radix = length.isConstant() ? radixOf(length.constant()) : 1;
  if (radix == 1 && length.isConstant() && length.constant() <= kLargestPrimeRadix)
    return directTransform(x, bins, sign);

  const Complex rows = x.each([&](Value part) { return reshape(part, {elementCount(slice(shape, 0, -1)), length}); });
  const Complex all = radix > 1             ? splitTransform(rows, radix, sign)
                      : length.isConstant() ? bluesteinTransform(rows, sign)
                                            : transformOfUnknownLength(rows, sign);
  return all.each([&](Value part) { return slice(reshape(part, shape), static_cast<int>(shape.size()) - 1, 0, bins); });
}

}  // namespace vmx::compiler
