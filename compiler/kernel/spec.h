#pragma once

#include <string>
#include <tuple>
#include <variant>
#include <vector>

#include "compiler/kernel/expr.h"

/// Names a family of kernels and lists its parts, from which comparison, printing and the search for symbols derive.
#define VMX_KERNEL_FAMILY(name, ...)                            \
  static constexpr std::string_view kName = name;               \
  static constexpr std::string_view kFieldNames = #__VA_ARGS__; \
  auto fields() const { return std::tie(__VA_ARGS__); }

// What a fused kernel computes, with nothing about how. Buffers are numbered, the results first.
namespace vmx::compiler {

/// buffer[offset] = value
struct Store {
  int buffer = 0;
  Dim offset;
  Expr value = nullptr;
  friend bool operator==(const Store&, const Store&) = default;
};

/// One store for each point of `loops`: elementwise work, copies, gathers, reductions, softmax and norms.
struct NestSpec {
  Shape loops;
  Store store;
  /// The size of the buffer that Remember and Recall use.
  Dim rowBytes;
  VMX_KERNEL_FAMILY("nest", loops, store, rowBytes)
};

/// Running totals of `input` along the last of `loops`; each is the Result in `store`.
struct ScanSpec {
  Shape loops;
  ScalarOp combine = ScalarOp::Add;
  Expr input = nullptr;
  Store store;
  VMX_KERNEL_FAMILY("scan", loops, combine, input, store)
};

/// How the right matrix of a matmul is packed; op::PackedMatMul has the layouts.
struct Panels {
  DType dtype = DType::F32;
  int bits = 0;
  int64_t block = 0;
  bool roundsLeft = false;
  int scaleBuffer = -1;
  DType scaleType = DType::F32;
  int zeroBuffer = -1;
  int64_t width = 0;
};

/// What makes a matmul in a loop a recurrent cell. Its columns are several gates of `units` each. Only the CPU has
/// them.
struct Cell {
  /// The symbol that counts the loop's turns; 0 for a matmul that is no cell.
  Dim turn;
  Dim units;
  /// In order, for each row and unit, which has the column's position. They may read that unit's gates where the matmul
  /// stores them, and what the stores before them wrote for it.
  std::vector<Store> stores;
};

/// A matmul, each of whose elements is the Result in `store`.
struct MatMulSpec {
  Shape batch;
  Dim rows;
  Dim columns;
  Dim depth;
  /// The left matrix lies in memory, contiguous along the depth. Bytes, and on the CPU all narrow elements, make words,
  /// which the depth, the offset and the stride then count.
  DType leftType = DType::F32;
  int leftBuffer = 0;
  Dim leftOffset;  // of its first element, for each batch index
  Dim leftStride;
  /// The right matrix is a buffer of panels, or else an expression.
  int packedBuffer = -1;
  Expr right = nullptr;
  Store store;
  Panels panels;
  Cell cell;
  /// See op::MatMul.
  bool isExact = false;
  VMX_KERNEL_FAMILY("matmul", batch, rows, columns, depth, leftType, leftBuffer, leftOffset, leftStride, packedBuffer,
                    right, store, panels.dtype, panels.bits, panels.block, panels.roundsLeft, panels.scaleBuffer,
                    panels.scaleType, panels.zeroBuffer, panels.width, cell.turn, cell.units, cell.stores, isExact)

  int rowPosition() const { return static_cast<int>(batch.size()); }
  int columnPosition() const { return rowPosition() + 1; }
  int depthPosition() const { return rowPosition() + 2; }
};

/// op::PackedConv, each of whose elements is the Result in `store`. The loop variables are the batch, the output
/// positions, the group and the feature within the group.
struct ConvSpec {
  Dim batch;
  Shape sizes;  // of the image; this and the next five have an entry for each spatial axis
  Shape outputs;
  Shape taps;
  Shape strides;
  Shape dilations;
  Shape before;
  Dim groups;
  Dim channels;  // of one group
  Dim features;
  int imageBuffer = 0;
  Dim imageOffset;
  /// In elements, for the batch, the spatial axes and the channels. The last is 1 unless there are few channels.
  Shape imageStrides;
  int weightsBuffer = 0;
  int64_t panelWidth = 0;
  /// Channels of bytes, and on the CPU all narrow ones, make words, which count as the elements of the image and the
  /// weights.
  DType operandType = DType::F32;
  Store store;
  VMX_KERNEL_FAMILY("conv", batch, sizes, outputs, taps, strides, dilations, before, groups, channels, features,
                    imageBuffer, imageOffset, imageStrides, weightsBuffer, panelWidth, operandType, store)

  int rank() const { return static_cast<int>(outputs.size()); }
  int groupPosition() const { return rank() + 1; }
  int featurePosition() const { return rank() + 2; }
  Dim depth() const { return elementCount(taps) * channels; }
  Dim panels() const { return ceilDiv(features, panelWidth); }
  Dim pixels() const { return batch * elementCount(outputs); }
};

/// Kernels of which each takes the result of the one before, which then never exists as a whole. Only the CPU has them.
struct PipelineSpec {
  static constexpr int kLine = -1;
  struct Part {
    std::variant<NestSpec, ConvSpec> spec;
    /// The pipeline's numbers for the part's buffers, or kLine for a result that is passed on.
    std::vector<int> buffers;
    bool operator==(const Part& other) const;
  };

  std::vector<Part> parts;
  VMX_KERNEL_FAMILY("pipeline", parts)
};

/// store(weight(softmax(score(query . key))) . value) in float32. `score`, `weight` and `store` each see the step
/// before them as their Result, so scales and masks of any form are part of them.
struct AttentionSpec {
  Shape batch;
  Dim queries;
  Dim keys;
  Dim depth;  // of a query or a key
  Dim width;  // of a value
  Expr query = nullptr;
  Expr key = nullptr;
  Expr value = nullptr;
  Expr score = nullptr;
  Expr weight = nullptr;
  /// Null, or for each query one more score, which has no value. Only the CPU has it.
  Expr sink = nullptr;
  Store store;
  /// What the CPU rounds the operands of both matmuls to.
  DType operandType = DType::F32;
  VMX_KERNEL_FAMILY("attention", batch, queries, keys, depth, width, query, key, value, score, weight, sink, store,
                    operandType)

  int queryPosition() const { return static_cast<int>(batch.size()); }
  int keyPosition() const { return queryPosition() + 1; }
  int depthPosition() const { return queryPosition() + 2; }
  int widthPosition() const { return queryPosition() + 3; }
};

/// One store for each point of `loops`, in order along `axis`. In the store, the loop variable at position::kGathered
/// stands for the value of `position`.
struct ScatterSpec {
  Shape loops;
  int axis = 0;
  Dim extent;  // of the result along the axis
  Expr position = nullptr;
  Store store;
  VMX_KERNEL_FAMILY("scatter", loops, axis, extent, position, store)
};

// The next three compute the primitives of their names into buffer 0.

struct SortSpec {
  Shape rows;
  Dim digits;
  Dim length;
  Dim wanted;
  Expr key = nullptr;
  Dim rowOffset;  // in the result
  VMX_KERNEL_FAMILY("sort", rows, digits, length, wanted, key, rowOffset)

  int digitPosition() const { return static_cast<int>(rows.size()); }
  int elementPosition() const { return digitPosition() + 1; }
};

struct CompactSpec {
  Dim length;
  Dim count;
  Expr mask = nullptr;
  VMX_KERNEL_FAMILY("compact", length, count, mask)
};

struct NmsSpec {
  Shape rows;  // batches and classes
  Dim length;
  Dim limit;
  Expr key = nullptr;
  Expr threshold = nullptr;
  Expr low0 = nullptr;
  Expr high0 = nullptr;
  Expr low1 = nullptr;
  Expr high1 = nullptr;
  Dim rowOffset;  // in the result
  VMX_KERNEL_FAMILY("nms", rows, length, limit, key, threshold, low0, high0, low1, high1, rowOffset)

  static constexpr int kBoxPosition = 2;
};

/// op::Forest, with its operands in the buffers that it names.
struct ForestSpec {
  Dim rows;
  Dim columns;
  Shape trees;  // parts, groups, and the trees of a group
  Dim nodes;    // without the leaves
  Dim leaves;
  Dim width;
  ScalarOp combine = ScalarOp::Add;
  DType keyType = DType::I32;
  int keysBuffer = 0;
  int nodesBuffer = 0;
  int rootsBuffer = 0;
  int valuesBuffer = 0;
  VMX_KERNEL_FAMILY("forest", rows, columns, trees, nodes, leaves, width, combine, keyType, keysBuffer, nodesBuffer,
                    rootsBuffer, valuesBuffer)
};

using KernelSpec = std::variant<NestSpec, ScanSpec, MatMulSpec, ConvSpec, PipelineSpec, AttentionSpec, ScatterSpec,
                                SortSpec, CompactSpec, NmsSpec, ForestSpec>;

KernelSpec specOf(const PipelineSpec::Part& part);
std::string_view familyOf(const KernelSpec& spec);
bool sameSpec(const KernelSpec& a, const KernelSpec& b);
std::vector<Dim> symbolsOf(const KernelSpec& spec);
std::string toString(const KernelSpec& spec);
/// The buffers that a matmul or a convolution reads only in its epilogue, each element just before it stores the result
/// of the same offset. The result may take their place.
std::vector<int> buffersReadInPlace(const KernelSpec& spec);

}  // namespace vmx::compiler
