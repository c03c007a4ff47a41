// The kernels multiply bytes of one sign, which the instruction set chooses, by int8, and know nothing of zero points.
// So signs are flipped to suit them, and what the zero points take away is left to the epilogue: (a - y)(b - z) sums to
// ab - y * sum(b - z) - z * sum(a).

#include "compiler/target/integer_kernels.h"

#include <algorithm>

#include "compiler/ir/arithmetic.h"
#include "compiler/ir/constants.h"
#include "compiler/ir/quantized.h"
#include "compiler/ir/views.h"
#include "compiler/shape/proof.h"
#include "compiler/target/packing.h"

namespace vmx::compiler {
namespace {

constexpr int kSignBit = 128;
constexpr int64_t kDeepestWithoutOverflow = 1 << 15;

bool isByte(DType dtype) { return dtype == DType::U8 || dtype == DType::I8; }

Value withBitsOf(Value bytes, DType dtype) { return bytes.dtype() == dtype ? bytes : bitcast(bytes, dtype); }

/// The same numbers as codes of `dtype`, with an int32 zero point that is missing if it is 0.
Encoding recoded(const Encoding& given, DType dtype, std::optional<int> axis) {
  const int shift = given.codes.dtype() == dtype ? 0 : dtype == DType::U8 ? kSignBit : -kSignBit;
  Encoding result = {shift == 0 ? given.codes : withBitsOf(withBitsOf(given.codes, DType::U8) ^ kSignBit, dtype)};
  if (given.zero ? isEverywhere(given.zero, -shift) : shift == 0) return result;
  Graph& graph = given.codes.graph();
  result.zero = (given.zero ? cast(repeatedPart(given.zero, axis), DType::I32) : scalar(graph, DType::I32, 0)) + shift;
  return result;
}

/// What the codes stand for, short of their scale.
Value numbersOf(const Encoding& encoding) {
  const Value codes = cast(encoding.codes, DType::I32);
  return encoding.zero ? codes - cast(encoding.zero, DType::I32) : codes;
}

/// For each position of `axis`, the sum of the numbers that the weights stand for.
Value totalsOf(const Encoding& weights, int axis) {
  const Value numbers = numbersOf(weights);
  std::vector<int> others = axesFrom(0, numbers.rank());
  others.erase(others.begin() + axis);
  return sum(numbers, others, false);
}

Value scaled(Value sums, const Encoding& left, const Encoding& weights, int axis) {
  return left.scale ? cast(sums, DType::F32) * (repeatedPart(left.scale) * repeatedPart(weights.scale, axis)) : sums;
}

/// Why the kernels do not serve the operands; empty if they do. The weights have their features along `featureAxis`.
std::string obstacleToEncodings(const std::optional<Encoding>& left, const std::optional<Encoding>& weights,
                                int featureAxis) {
  if (!left || !weights || !isByte(left->codes.dtype()) || !isByte(weights->codes.dtype()) ||
      static_cast<bool>(left->scale) != static_cast<bool>(weights->scale)) {
    return "both operands quantised to 8 bits";
  }
  auto repeats = [](Value value, std::optional<int> axis) { return !value || repeatedPart(value, axis); };
  if (!repeats(left->zero, {}) || !repeats(left->scale, {})) return "one scale and zero point for all activations";
  const bool isByFeature = repeats(weights->zero, featureAxis) && repeats(weights->scale, featureAxis);
  return isByFeature ? "" : "one scale and zero point for each feature of the weights";
}

/// The same for the kernels that pack their weights while compiling.
std::string obstacleTo(const std::optional<Encoding>& left, const std::optional<Encoding>& weights, int featureAxis) {
  if (std::string obstacle = obstacleToEncodings(left, weights, featureAxis); !obstacle.empty()) return obstacle;
  const Value codes = weights->codes;
  if (!codes.op().isStatic || codes.count() == 0) return "constant weights";
  const bool isTooDeep = codes.count().constant() / codes.size(featureAxis).constant() > kDeepestWithoutOverflow;
  return left->scale && isTooDeep ? fmt::format("a depth of at most {}", kDeepestWithoutOverflow) : "";
}

Value passOver(Selection& selection, const std::string& obstacle) {
  selection.passOver("the integer kernel needs " + obstacle);
  return {};
}

/// Words [batch..., k / 4, n] from bytes [batch..., k, n].
Value wordsOf(Value codes) {
  const int axis = codes.rank() - 2;
  const Dim words = ceilDiv(codes.size(axis), kBytesInWord);
  Value all;
  for (int byte = 0; byte < kBytesInWord; ++byte) {
    auto source = [&](const Index& at) { return replaced(at, axis, at[axis] * kBytesInWord + byte); };
    const Value bytes = pad(codes, replaced(codes.shape(), axis, words), source, scalar(codes.graph(), DType::U8, 0));
    const Value shifted = map(ScalarOp::ShiftLeft, cast(bytes, DType::I32), 8 * byte);
    all = all ? all | shifted : shifted;
  }
  return all;
}

/// For a right operand that is packed in each run.
Value selectMatMulOfActivations(Selection& selection, DType leftBytes) {
  const std::optional<Encoding> left = encodingOf(selection.left());
  const std::optional<Encoding> right = encodingOf(selection.right());
  const int last = selection.result().rank() - 1;
  if (const std::string obstacle = obstacleToEncodings(left, right, last); !obstacle.empty()) {
    return passOver(selection, obstacle);
  }
  // The matmuls of an attention are shallow or of unknown depth, and gain more by being fused.
  constexpr int64_t kShallowestScaled = 192;
  const Dim depth = selection.left().size(-1);
  if (left->scale && isWithin(depth, kShallowestScaled, kDeepestWithoutOverflow + 1) != 1) {
    return passOver(selection, fmt::format("a known depth from {} to {}", kShallowestScaled, kDeepestWithoutOverflow));
  }

  const Encoding a = recoded(*left, leftBytes, std::nullopt);
  const Encoding b = recoded(*right, DType::I8, last);
  const Value rows = paddedTo(a.codes, replaced(a.codes.shape(), last, roundUp(depth, kBytesInWord)));
  Value sums = selection.addSums(op::PackedMatMul{.bits = 8}, {rows, wordsOf(withBitsOf(b.codes, DType::U8))},
                                 {DType::I32, selection.result().shape()});
  if (a.zero) sums = sums - a.zero * sum(numbersOf(*right), {last - 1}, true);
  if (b.zero) sums = sums - b.zero * sum(cast(a.codes, DType::I32), {last}, true);
  return scaled(sums, *left, *right, last);
}

}  // namespace

Value selectIntegerMatMul(Selection& selection, DType leftBytes, int64_t panelWidth) {
  const auto* weightsForm = selection.right().madeBy<op::Dequantize>();
  if (weightsForm != nullptr && weightsForm->block != 0) return {};  // blocks have a kernel of their own
  if (!isEncoded(selection.left()) && !isEncoded(selection.right())) return {};
  if (selection.result().rank() != 2 || !selection.right().op().isStatic)
    return selectMatMulOfActivations(selection, leftBytes);
  const std::optional<Encoding> left = encodingOf(selection.left());
  const std::optional<Encoding> weights = encodingOf(selection.right());
  if (const std::string obstacle = obstacleTo(left, weights, 1); !obstacle.empty())
    return passOver(selection, obstacle);

  const Encoding a = recoded(*left, leftBytes, std::nullopt);
  const Encoding b = recoded(*weights, DType::I8, 1);
  const Value words = paddedTo(a.codes, {a.codes.size(0), roundUp(a.codes.size(1), kBytesInWord)});
  Value sums = selection.addSums(op::PackedMatMul{.bits = 8},
                                 {words, wordPanelsOf(withBitsOf(b.codes, DType::U8), 8, panelWidth)},
                                 {DType::I32, selection.result().shape()});
  if (a.zero) sums = sums - a.zero * totalsOf(*weights, 1);
  if (b.zero) sums = sums - b.zero * sum(cast(a.codes, DType::I32), {1}, true);
  return scaled(sums, *left, *weights, 1);
}

Value selectIntegerConv(Selection& selection, DType leftBytes, int64_t panelWidth) {
  if (!isEncoded(selection.left()) && !isEncoded(selection.right())) return {};
  const std::optional<Encoding> image = encodingOf(channelsLast(selection.left()));
  const std::optional<Encoding> weights = encodingOf(channelsLast(selection.right()));
  if (const std::string obstacle = obstacleTo(image, weights, 0); !obstacle.empty())
    return passOver(selection, obstacle);
  op::Window window = selection.op().as<op::Conv>()->window;
  const int64_t groups = selection.op().as<op::Conv>()->groups;
  if (groups > 1 && floorMod(weights->codes.size(-1), kBytesInWord) != 0) {
    return passOver(selection, "groups whose channels are a multiple of 4");
  }

  const Shape outputs = slice(selection.result().shape(), 2);
  Encoding a = recoded(*image, leftBytes, std::nullopt);
  const Encoding b = recoded(*weights, DType::I8, 0);
  const Dim channels = roundUp(b.codes.size(-1), kBytesInWord);
  // The kernel reads 0 outside the image, so any other zero point has to be written around it.
  Shape sizes = replaced(a.codes.shape(), a.codes.rank() - 1, channels * groups);
  Index shifts(sizes.size());
  for (size_t axis = 0; a.zero && axis < outputs.size(); ++axis) {
    const Dim reach = (outputs[axis] - 1) * window.strides[axis] + (window.taps[axis] - 1) * window.dilations[axis] + 1;
    if (window.before[axis] == 0 && provablyAtMost(reach, sizes[axis + 1])) continue;
    sizes[axis + 1] = max(reach, 0);
    shifts[axis + 1] = std::exchange(window.before[axis], 0);
  }
  auto source = [&](Index at) {
    std::ranges::transform(at, shifts, at.begin(), std::minus());
    return at;
  };
  a.codes = pad(a.codes, sizes, source, a.zero ? cast(a.zero, leftBytes) : scalar(a.codes.graph(), leftBytes, 0));

  auto convolved = [&](Value codes) {
    const Value words = paddedTo(codes, replaced(codes.shape(), codes.rank() - 1, channels));
    return selection.addPackedConv(a.codes, withBitsOf(words, leftBytes), window, panelWidth);
  };
  Value sums = convolved(b.codes);
  if (a.zero) sums = sums - a.zero * totalsOf(*weights, 0);
  if (b.zero) {
    selection.passOver("the weights have a zero point, which takes a second convolution that sums the windows");
    const Value totals = convolved(full(sums.graph(), {DType::U8, replaced(b.codes.shape(), 0, groups)}, 1));
    const Dim features = floorDiv(b.codes.size(0), groups);
    auto ofGroup = [&](const Index& at) { return replaced(at, sums.rank() - 1, floorDiv(at.back(), features)); };
    sums = sums - b.zero * reindex(totals, sums.shape(), ofGroup);
  }
  return channelsFirst(scaled(sums, *image, *weights, 0));
}

}  // namespace vmx::compiler
