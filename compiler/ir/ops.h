#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <tuple>
#include <variant>
#include <vector>

#include "compiler/ir/blob.h"
#include "compiler/ir/scalar_op.h"
#include "compiler/shape/message.h"
#include "compiler/shape/shape.h"
#include "format/dtype.h"

/// Names a primitive and lists its attributes, from which comparison, printing and the rewriting of sizes derive.
#define VMX_PRIMITIVE(name, ...)                  \
  static constexpr std::string_view kName = name; \
  auto fields() { return std::tie(__VA_ARGS__); } \
  auto fields() const { return std::tie(__VA_ARGS__); }

/// The primitives of the graph IR. In an index expression, the loop variable at position k is the result's axis k.
namespace vmx::compiler::op {

// Sources.

/// An input of the function, or a value that a loop carries.
struct Parameter {
  int number = 0;
  VMX_PRIMITIVE("parameter", number)
};

struct Constant {
  Blob data;
  VMX_PRIMITIVE("constant", data)
};

/// A small integer or bool tensor whose elements are expressions.
struct Sizes {
  std::vector<Dim> elements;
  VMX_PRIMITIVE("sizes", elements)
};

/// An integer or bool tensor whose every element is one expression of its index.
struct Formula {
  Dim element;
  VMX_PRIMITIVE("formula", element)
};

// Element by element. All operands have the result's shape.

struct Map {
  ScalarOp op = ScalarOp::Cast;
  VMX_PRIMITIVE("map", op)
};

/// (value, ok, shown...) gives `value`, and fails the run where `ok` is false. The int64 elements of `shown` at that
/// place go between the `parts` of the message.
struct Assert {
  std::vector<std::string> parts;
  VMX_PRIMITIVE("assert", parts)
};

/// (codes, zero point?, scale?) gives the numbers that integer codes stand for: (codes - zero point) * scale in
/// float32, or without a scale the difference in int32. It stays until a target has seen which matmuls and convolutions
/// read it.
struct Dequantize {
  bool hasZero = false;
  bool hasScale = false;
  /// If not 0, runs of this many elements along some axis share their zero point and scale.
  int64_t block = 0;
  /// It is never computed while compiling, so the file holds the codes.
  bool inEachRun = false;
  VMX_PRIMITIVE("dequantize", hasZero, hasScale, block, inEachRun)
};

/// (x, scale, zero point) gives x / scale in float32, rounded to even, plus the zero point, saturated to bytes.
struct Quantize {
  VMX_PRIMITIVE("quantize")
};

// Moving elements.

/// The same elements in the same order.
struct Reshape {
  VMX_PRIMITIVE("reshape")
};

/// (x) gives x[index]: a transpose, slice, broadcast, tiling or window.
struct Reindex {
  Index index;
  VMX_PRIMITIVE("reindex", index)
};

/// (x, fill) gives x[index] where `inside` holds, and `fill`, which has the result's shape, elsewhere.
struct Pad {
  Index index;
  Dim inside;
  VMX_PRIMITIVE("pad", index, inside)
};

/// (x, positions...) is Reindex, but on `axes[k]` the index is the element of `positions[k]`: an int64 tensor of the
/// result's shape that is already known to be in range.
struct Gather {
  Index index;
  std::vector<int> axes;
  VMX_PRIMITIVE("gather", index, axes)
};

struct Concat {
  int axis = 0;
  VMX_PRIMITIVE("concat", axis)
};

/// (cache, rows) writes the rows into the memory of an Extend, from `start` on, and is that memory afterwards.
struct Append {
  int axis = 0;
  Dim start;
  VMX_PRIMITIVE("append", axis, start)
};

/// (x, positions, updates) is x with each update, in order, combined into the element that has the update's own index
/// but for its position on `axis`. The positions are int64 and in range. Select stands for taking the update as it is.
struct Scatter {
  int axis = 0;
  ScalarOp combine = ScalarOp::Select;
  VMX_PRIMITIVE("scatter", axis, combine)
};

// Choosing elements. Each gives int64 positions along the last axis of its first operand.

/// int32 or int64 keys [rows..., digits, n] give [rows..., k]: where the k least of n keys are, least first. A key
/// is compared digit by digit, and equal ones keep their order. Unless there is one digit, k is n.
struct Sort {
  VMX_PRIMITIVE("sort")
};

/// Where a bool vector is true. The result's size is the number of such places.
struct Compact {
  VMX_PRIMITIVE("compact")
};

/// (keys, threshold, low0, high0, low1, high1) goes through boxes by their int32 keys [batch, classes, n], least first
/// and without those of the greatest int32. It keeps each whose intersection over union with none kept before is above
/// the threshold. The edges are float32 [batch, n]. A row of the result [batch, classes, 1 + limit] holds the number
/// kept, then their positions, then anything.
struct Nms {
  VMX_PRIMITIVE("nms")
};

// Decision trees.

/// (keys, nodes, roots, values) sends each row of integer keys [rows, columns] down trees, and combines the float64
/// `values` [leaves, width] of the leaves that it reaches by Add, Min or Max. The int32 `roots` are
/// [parts, groups, trees of a group, 2]: each tree's root, and the least of its nodes that is no leaf. The result is
/// [parts, rows, width].
///
/// A row of `nodes`, which has the keys' dtype, holds a threshold, a column, the node that follows if the key in that
/// column is at most the threshold, and what is added to that if not. The leaves come first, and lead to themselves.
/// Any other node comes after those that it leads to.
/// A node is named by its offset, in elements, from the first that is no leaf.
struct Forest {
  static constexpr int kFields = 4;
  ScalarOp combine = ScalarOp::Add;
  VMX_PRIMITIVE("forest", combine)
};

// Reductions.

/// Combines the operand's last axes, those that the result lacks, by Add, Mul, Min or Max.
struct Reduce {
  ScalarOp combine = ScalarOp::Add;
  VMX_PRIMITIVE("reduce", combine)
};

/// Running totals along the last axis, each with its own element.
struct Scan {
  ScalarOp combine = ScalarOp::Add;
  VMX_PRIMITIVE("scan", combine)
};

// Matmuls and convolutions, as the model means them. The operands and the result have one dtype, of 32 or 64 bits.
// `declared` is float16 if the model's operands are; a target may then round them to that. After the
// CPU's selection it is bfloat16 for a matmul that is to round them.

/// [batch..., m, k] by [batch..., k, n].
struct MatMul {
  DType declared = DType::None;
  /// Whether the first operand may be rounded to 8 bits, block by block, to meet quantised weights.
  bool mayRoundLeft = false;
  /// It is a step of an operator that is no product, such as a Fourier transform, and so the CPU never rounds it.
  bool isExact = false;
  VMX_PRIMITIVE("matmul", declared, mayRoundLeft, isExact)
};

/// How a convolution's window moves. Each field has an entry for each spatial axis.
struct Window {
  Shape taps;
  Shape strides;
  Shape dilations;
  Shape before;  // the padding, which may be negative
};

/// Images [batch, groups * channels, sizes...], zero outside, and weights [groups * features, channels, taps...] give
/// [batch, groups * features, outputs...].
struct Conv {
  Window window;
  int64_t groups = 1;
  DType declared = DType::None;
  VMX_PRIMITIVE("conv", window.taps, window.strides, window.dilations, window.before, groups, declared)
};

// The same once a target has selected a kernel and packed the weights for it. A panel is a run of columns, of a width
// that the target chooses; the last panel is padded. The operands may be narrower than the sums.

/// [m, k] by weights that are
/// - [n, k], if they have rank 2;
/// - [panels, k, width], if they have rank 3;
/// - [panels, k / 2, width, 2], if they have rank 4 and no `bits`: pairs of bfloat16 or int16, as is the first operand;
/// - with `bits` and int32 weights, words of four int8 rows each: [batch..., k / 4, n];
/// - with 16 `bits`, float32 [batch..., k, n] that the kernel rounds to pairs of bfloat16. Only these two take a batch;
/// - with `bits`, codes in words of four bytes: uint8 [panels, k * bits / 32, width, 4]. Byte j of a word holds the
///   word's row j, and with 4 bits, row 4 + j above it. With 5 or 6 bits, a block has 32 rows: four such words with
///   their low four bits, and then one or two whose bytes j hold the high bits of the rows j, 4 + j and so on.
///
/// Without a `block` the codes are int8, the first operand is uint8, and the result is the exact int32. With one they
/// are unsigned: a third operand holds the scales [panels, k / block, width], and a fourth the zero points, or else
/// these are half the codes' range.
struct PackedMatMul {
  int bits = 0;
  int64_t block = 0;
  bool roundsLeft = false;
  VMX_PRIMITIVE("packed_matmul", bits, block, roundsLeft)
};

/// Images [batch, sizes..., groups * channels] and weights [groups, panels, depth, width] give
/// [batch, outputs..., groups * features]. The depth runs over (taps..., channels).
///
/// Narrow weights may lie in words of n, as [groups, panels, depth / n, width, n]. A uint8 image has such weights,
/// which are the bits of int8. Integers give int32.
struct PackedConv {
  Window window;
  VMX_PRIMITIVE("packed_conv", window.taps, window.strides, window.dilations, window.before)
};

// Composites. They work along the last axis, in float32 or float64.

/// (x, sink?). A sink has the shape of x without the last axis. It is one more score in each row, which takes its share
/// of the weight and is left out of the result.
struct Softmax {
  VMX_PRIMITIVE("softmax")
};

/// x / sqrt(mean(x * x) + epsilon), after taking away the mean if `centered`.
struct Normalize {
  double epsilon = 0;
  bool centered = false;
  VMX_PRIMITIVE("normalize", epsilon, centered)
};

// What the VM does itself. An op binds the symbols in its attribute `binds`.

/// Fails the run unless `condition` holds.
struct Check {
  Dim condition;
  Message failure;
  VMX_PRIMITIVE("check", condition, failure)
};

/// Binds a symbol to each element of an int64 tensor.
struct Read {
  std::vector<Dim> binds;
  VMX_PRIMITIVE("read", binds)
};

/// Binds one symbol to the next value of the context's random stream.
struct Seed {
  std::vector<Dim> binds;
  VMX_PRIMITIVE("seed", binds)
};

/// Runs the first of its two regions if `condition` holds, else the second. Its results are that region's, and `binds`
/// take that region's sizes.
struct If {
  Dim condition;
  std::vector<Dim> binds;
  VMX_PRIMITIVE("if", condition, binds)
};

/// Runs its region for as long as `condition` holds. `binds` start as `initial` and take the region's sizes after each
/// turn; the first counts the turns. The operands are the first values of the region's parameters, and its first
/// results their next ones; the op's results are their last ones, and then each further result of the region, stacked
/// over the turns.
struct Loop {
  Dim condition;
  std::vector<Dim> initial;
  std::vector<Dim> binds;
  VMX_PRIMITIVE("loop", condition, initial, binds)
};

/// Calls the shape function of an application's operator, whose results' sizes it binds one after another.
struct Infer {
  int external = 0;  // in Graph::externals
  std::vector<Dim> binds;
  VMX_PRIMITIVE("infer", external, binds)
};

/// Calls the kernel of an application's operator.
struct Invoke {
  int external = 0;
  VMX_PRIMITIVE("invoke", external)
};

/// Makes outputs of the function that have the shapes of some inputs but for their `length` along `axis`, and that
/// start with the first `kept` positions of those. Its results are their memory, whose length it binds. The outputs
/// leave out its first `dropped` positions.
struct Extend {
  int axis = 0;
  Dim kept;
  Dim length;
  std::vector<int> inputs;
  std::vector<int> outputs;
  std::vector<Dim> binds;
  Dim dropped;
  VMX_PRIMITIVE("extend", axis, kept, length, inputs, outputs, binds, dropped)
};

/// (positions) gives the memory of an output, with the elements of an input of the same shape. A Scatter then writes
/// into it where it lies, at these int64 positions along `axis` and at no others.
struct Renew {
  int axis = 0;
  int input = 0;
  int output = 0;
  VMX_PRIMITIVE("renew", axis, input, output)
};

/// Makes its operand an output of the function. A `rank` below the operand's drops leading axes, which are 1.
struct Output {
  int number = 0;
  Dim rank;
  VMX_PRIMITIVE("output", number, rank)
};

}  // namespace vmx::compiler::op

namespace vmx::compiler {

using Attributes =
    std::variant<op::Parameter, op::Constant, op::Sizes, op::Formula, op::Map, op::Assert, op::Dequantize, op::Quantize,
                 op::Reshape, op::Reindex, op::Pad, op::Gather, op::Concat, op::Append, op::Scatter, op::Sort,
                 op::Compact, op::Nms, op::Forest, op::Reduce, op::Scan, op::MatMul, op::Conv, op::PackedMatMul,
                 op::PackedConv, op::Softmax, op::Normalize, op::Check, op::Read, op::Seed, op::If, op::Loop, op::Infer,
                 op::Invoke, op::Extend, op::Renew, op::Output>;

std::string_view nameOf(const Attributes& attributes);
bool sameAttributes(const Attributes& a, const Attributes& b);
/// Visits every expression among the attributes, the bound symbols included.
void forEachDim(Attributes& attributes, const std::function<void(Dim&)>& visit);
void forEachDim(const Attributes& attributes, const std::function<void(Dim)>& visit);
std::span<const Dim> boundSymbols(const Attributes& attributes);

/// Lets lambdas together be the visitor of a variant.
template <typename... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};
template <typename... Cases>
Overloaded(Cases...) -> Overloaded<Cases...>;

}  // namespace vmx::compiler
