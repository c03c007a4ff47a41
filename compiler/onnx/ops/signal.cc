// The operators on spectra, in float64.

#include <bit>

#include "compiler/onnx/operators.h"
#include "compiler/onnx/ops/fourier.h"

namespace vmx::compiler {
namespace {

constexpr DType kWide = DType::F64;

/// From a tensor whose last axis holds a real part and perhaps an imaginary one.
Complex fromPairs(const Node& node, Value x) {
  node.require(isWithin(x.size(-1), 1, 3), {"its input has shape {}, but its last size must be 1 or 2", x.shape()});
  const Value pairs = withLength(cast(x, kWide), 2);
  return {pick(pairs, x.rank() - 1, 0), x.size(-1) == 1 ? Value() : pick(pairs, x.rank() - 1, 1)};
}

Value toPairs(const Complex& x, DType dtype) {
  const int last = x.real.rank();
  const Complex parts = x.each([&](Value part) { return unsqueeze(cast(part, dtype), {last}); });
  return parts.imaginary ? concat({parts.real, parts.imaginary}, last) : parts.real;
}

Dim positive(const Node& node, Dim value, std::string_view what) {
  node.require(isLess(0, value), {"its {} is {}, but must be positive", what, value});
  return max(simplify(value), 1);
}

Dim scalarSize(const Node& node, size_t input) { return node.elements(node.scalarInput(input))[0]; }

/// The real signal of which `half` is the spectrum's first half, times its length.
Complex fromHalfSpectrum(const Complex& half, Dim length) {
  // Each bin stands for its mirror image as well, unless it is its own.
  const Value copies = tabulate(half.real.graph(), {kWide, {length}}, [&](const Index& at) {
    return isLess(2 * at[0], length) + isAtMost(2 * at[0], length) - isEqual(at[0], 0);
  });
  return {fourierTransform(half.each([&](Value part) { return part * copies; }), length, 1).real, {}};
}

Value dftAlong(const Node& node, int axis) {
  const Value x = node.input(0);
  const int last = x.rank() - 2;
  const bool inverse = node.flag("inverse");
  const bool onesided = node.flag("onesided");
  Complex signal = fromPairs(node, x);
  const Dim natural = inverse && onesided ? 2 * (x.size(axis) - 1) : x.size(axis);
  const Dim length = positive(node, node.hasInput(1) ? scalarSize(node, 1) : natural, "length");
  signal = signal.each([&](Value part) { return withLength(moveAxis(part, axis, last), length); });

  Complex result = inverse && onesided
                       ? fromHalfSpectrum(signal, length)
                       : fourierTransform(signal, onesided ? floorDiv(length, 2) + 1 : length, inverse ? 1 : -1);
  if (inverse) result = result.each([&](Value part) { return part / fromSize(node.graph(), length, kWide); });
  return toPairs(result.each([&](Value part) { return moveAxis(part, last, axis); }), x.dtype());
}

Value dft(const Node& node) {
  const int rank = node.input(0, 2).rank();
  const Dim given = node.hasInput(2) ? scalarSize(node, 2) : node.integer("axis", -2);
  const Dim axis = select(isLess(given, 0), given + rank, given);
  node.require(isWithin(axis, 0, rank - 1), {"its axis {} is not a signal axis of a tensor of rank {}", given, rank});
  return dftAlong(node, node.decide(axis, rank - 1));
}

/// Two bins of a real signal are real, and if they are negative their phase is pi. But PyTorch exports atan2 with the
/// test `imaginary > 0`, which makes that -pi, and a vocoder that was trained on pi then sounds wrong. ONNX Runtime
/// escapes by its rounding errors, for lengths that are no power of two. Here those bins get an imaginary part far
/// below an ulp.
Complex withPositivePhases(const Complex& spectrum, Dim length) {
  constexpr double kFarBelowUlp = 0x1p-50;
  const Value isReal = tabulate(spectrum.real.graph(), {DType::Bool, {spectrum.real.size(-1)}},
                                [&](const Index& at) { return either(isEqual(at[0], 0), isEqual(2 * at[0], length)); });
  return {spectrum.real, where(isReal, max(spectrum.real * -kFarBelowUlp, 0), spectrum.imaginary)};
}

Value stft(const Node& node) {
  // PyTorch exports a real signal without its last axis.
  const Value x = node.input(0).rank() == 2 ? unsqueeze(node.input(0), {2}) : node.input(0);
  if (x.rank() != 3) node.fail({"its signal has shape {}, but must have rank 2 or 3", x.shape()});
  const Complex signal = fromPairs(node, x);
  const Dim step = positive(node, scalarSize(node, 1), "frame_step");
  if (node.hasInput(2) && node.hasInput(3)) conform(node.input(2), {scalarSize(node, 3)}, "its window");
  const Dim stated = node.hasInput(2) ? node.input(2).count() : node.hasInput(3) ? scalarSize(node, 3) : x.size(1);
  const Dim length = positive(node, stated, "frame_length");
  node.require(isAtMost(length, x.size(1)), {"its frames of {} are longer than its signal of {}", length, x.size(1)});

  const Shape shape = {x.size(0), max(floorDiv(simplify(x.size(1) - length), step) + 1, 0), length};
  const Complex frames = signal.each([&](Value part) {
    const Value cut = reindex(part, shape, [&](const Index& at) { return Index{at[0], at[1] * step + at[2]}; });
    return node.hasInput(2) ? cut * cast(conform(node.input(2), {length}, "its window"), kWide) : cut;
  });
  const Complex spectrum = fourierTransform(frames, node.flag("onesided") ? floorDiv(length, 2) + 1 : length, -1);
  const bool isPowerOfTwo = !length.isConstant() || std::has_single_bit(static_cast<uint64_t>(length.constant()));
  return toPairs(frames.imaginary || isPowerOfTwo ? spectrum : withPositivePhases(spectrum, length), x.dtype());
}

Value melWeightMatrix(const Node& node) {
  constexpr double kCornerHertz = 700;
  Graph& graph = node.graph();
  const Dim bands = node.asSize(scalarSize(node, 0), "its num_mel_bins");
  const Dim length = node.asSize(scalarSize(node, 1), "its dft_length");
  const Dim rate = positive(node, scalarSize(node, 2), "sample_rate");

  // The bands' edges are evenly spaced on the mel scale, whose constant factor cancels.
  auto pitch = [&](size_t input) { return log(1 + cast(node.scalarInput(input), kWide) / kCornerHertz); };
  const Value spacing = (pitch(4) - pitch(3)) / fromSize(graph, bands + 2, kWide);
  const Value hertz = kCornerHertz * (exp(pitch(3) + cast(iota(graph, {bands + 2}, 0), kWide) * spacing) - 1);
  const Value edges = floor(fromSize(graph, length + 1, kWide) * hertz / fromSize(graph, rate, kWide));

  const Value low = slice(edges, 0, 0, bands);
  const Value center = slice(edges, 0, 1, bands);
  const Value high = slice(edges, 0, 2, bands);
  const Value bin = cast(iota(graph, {floorDiv(length, 2) + 1, bands}, 0), kWide);
  const Value slope = where(bin < center, (bin - low) / (center - low), (high - bin) / (high - center));
  const Value weights = where(equal(bin, center), 1.0, where((bin > low) & (bin < high), slope, 0.0));
  return cast(weights, node.dtype("output_datatype"));
}

}  // namespace

std::vector<Operator> signalOperators() {
  return {
      {"DFT", dft},
      {"MelWeightMatrix", melWeightMatrix},
      {"STFT", stft},
  };
}

}  // namespace vmx::compiler
