// A convolution works channels-last, between two transposes. This pass moves the second one down the graph until it
// meets the first one of the next convolution, where the two cancel.
//
// A value that stems from such an image has an order: its axes, outermost first, as they lie in memory. A view derives
// its order from its operand's. Any other op that need not care about the order of axes is built anew on operands that
// are transposed into their order, which undoes their own transposes, and its result is transposed back.

#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "compiler/ir/arithmetic.h"
#include "compiler/ir/constants.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ir/views.h"
#include "compiler/shape/proof.h"
#include "compiler/target/group_norms.h"
#include "compiler/target/selection.h"

namespace vmx::compiler {
namespace {

using Order = std::vector<int>;

Order inverseOf(const Order& order) {
  Order inverse(order.size());
  for (size_t k = 0; k < order.size(); ++k) inverse[order[k]] = static_cast<int>(k);
  return inverse;
}

Shape permuted(const Shape& shape, const Order& order) {
  Shape result;
  for (const int axis : order) result.push_back(shape[axis]);
  return result;
}

/// Whether the op shows [batch, spatial axes..., channels] as [batch, channels, spatial axes...], with all
/// channels or a run of them.
bool movesChannelsFirst(const Op& op) {
  if (!op.is<op::Reindex>() || op.isStatic || op.result().rank() < 3) return false;
  const Index at = axesOf(op.result());
  const Index& source = op.as<op::Reindex>()->index;
  Index outer = source.empty() ? source : slice(source, 0, -1);
  Index wanted = join(Index{at[0]}, slice(at, 2));
  for (Index* index : {&outer, &wanted}) std::erase(*index, Dim(0));
  return !source.empty() && outer == wanted && (source.back() - at[1]).indices() == 0;
}

/// The order of a view's axes. `users[a]` holds those that move along its operand's axis `a`; an axis that is among
/// none of them takes its place by `fallbacks`.
Order orderOfView(int rank, const Order& source, const std::vector<IndexSet>& users,
                  const std::vector<IndexSet>& fallbacks) {
  const int innermost = static_cast<int>(source.size()) - 1;
  auto depthOf = [&](int axis) {
    for (const std::vector<IndexSet>* sets : {&users, &fallbacks}) {
      for (int depth = 0; depth <= innermost; ++depth) {
        if (((*sets)[source[depth]] & indexBit(axis)) != 0) return 2 * depth;
      }
    }
    // An axis that only repeats must not push the innermost one outwards.
    return axis == 0 ? -1 : 2 * innermost - 1;
  };
  Order order = axesFrom(0, rank);
  std::ranges::stable_sort(order, {}, depthOf);
  return order;
}

/// The axes [fromBegin, fromEnd) of a reshape's operand hold the elements of [toBegin, toEnd) of its result.
struct AxisRun {
  int fromBegin = 0;
  int fromEnd = 0;
  int toBegin = 0;
  int toEnd = 0;
};

std::vector<AxisRun> runsOf(const Shape& from, const Shape& to) {
  const int fromRank = static_cast<int>(from.size());
  const int toRank = static_cast<int>(to.size());
  std::vector<AxisRun> runs;
  AxisRun run;
  for (run.fromEnd = 1; run.fromEnd < fromRank; ++run.fromEnd) {
    for (run.toEnd = run.toBegin + 1; run.toEnd < toRank; ++run.toEnd) {
      if (elementCount(slice(from, run.fromBegin, run.fromEnd)) != elementCount(slice(to, run.toBegin, run.toEnd))) {
        continue;
      }
      runs.push_back(run);
      run.fromBegin = run.fromEnd;
      run.toBegin = run.toEnd;
      break;
    }
  }
  runs.push_back({run.fromBegin, fromRank, run.toBegin, toRank});
  return runs;
}

/// `value` transposed. If it repeats constants, such as a depthwise convolution's weights, they are put into the new
/// order too, so that they are read along the same axis as everything else.
Value arranged(Value value, const Order& order) {
  const Value result = transpose(value, order);
  const auto* view = result.madeBy<op::Reindex>();
  if (view == nullptr || !result.operand(0).op().isStatic) return result;
  Order axes = axesFrom(0, result.operand(0).rank());
  std::ranges::stable_sort(axes, {}, [&](int axis) { return view->index[axis].indices(); });
  if (std::ranges::is_sorted(axes)) return result;
  const Value constants = map(ScalarOp::Copy, {transpose(result.operand(0), axes)});
  return reindex(constants, result.shape(), permuted(view->index, axes));
}

/// Whether it is a convolution, a pool or another reduction, but not the sum of an interpolation.
bool gainsByLayout(const Op& op) {
  return op.is<op::PackedConv, op::Normalize>() || (op.is<op::Reduce>() && !isMap(op.operands[0], ScalarOp::Select));
}

class LayoutCarrier {
 public:
  explicit LayoutCarrier(Graph& graph) : graph_(graph) {
    std::vector<const Op*> ops;
    forEachOp(graph.body(), [&](const Op& op) { ops.push_back(&op); });
    for (const Op* op : ops | std::views::reverse) {
      if (op->is<op::Output>()) outputs_.push_back(op->operands[0]);
      const bool isNeeded = op->types.size() == 1 && needsLayout_.contains(op->result());
      if (op->is<op::PackedConv>()) orders_[op->result()] = axesFrom(0, op->result().rank());
      if (isNeeded && movesChannelsFirst(*op)) orders_[op->operands[0]] = axesFrom(0, op->operands[0].rank());
      if (gainsByLayout(*op) || (isNeeded && !op->is<op::MatMul, op::PackedMatMul>())) {
        needsLayout_.insert(op->operands.begin(), op->operands.end());
      }
    }
  }

  bool hasWork() const { return !orders_.empty(); }

  Value operator()(const Op& old, const Rewriter& rewriter) {
    if (old.isStatic || std::ranges::none_of(old.operands, [&](Value x) { return orders_.contains(x); })) return {};
    old_ = &old;
    rewriter_ = &rewriter;
    operands_.clear();
    for (const Value operand : old.operands) operands_.push_back(rewriter(operand));
    return std::visit([&](const auto& primitive) { return carry(primitive); }, old.attributes);
  }

 private:
  const Order* orderOf(Value old) const {
    const auto known = orders_.find(old);
    return known != orders_.end() ? &known->second : nullptr;
  }

  /// That of the first operand that has one and is no broadcast.
  const Order* leadingOrder() const {
    for (const Value operand : old_->operands) {
      if (orderOf(operand) != nullptr && varyingAxes(operand) == indicesOf(axesOf(operand))) return orderOf(operand);
    }
    return nullptr;
  }

  Order orderThrough(const Index& index, const op::Gather* gather = nullptr) const {
    std::vector<IndexSet> users;
    for (const Dim part : index) users.push_back(part.indices());
    std::vector<IndexSet> gathering(index.size());
    for (size_t k = 0; gather != nullptr && k < gather->axes.size(); ++k) {
      gathering[gather->axes[k]] = varyingAxes(old_->operands[k + 1]);
    }
    return orderOfView(old_->result().rank(), *orderOf(old_->operands[0]), users, gathering);
  }

  /// An expression of the old result's index, in terms of the index of that result in `order`.
  Dim reordered(Dim dim, const Order& order) const {
    const Index at = graph_.scope().indices(permuted(old_->result().shape(), order));
    return substituteIndices(dim, permuted(at, inverseOf(order)));
  }

  /// Transposes the first operand into its own order, and gives `index` for it.
  Index arrangeSource(const Index& index, const Order& order) {
    const Order& source = *orderOf(old_->operands[0]);
    operands_[0] = transpose(operands_[0], source);
    Index result;
    for (const int axis : source) result.push_back(reordered(index[axis], order));
    return result;
  }

  /// The op in `order`, with its operands from `first` on transposed to match.
  Value build(Attributes attributes, const Order& order, size_t first) {
    for (size_t k = first; k < operands_.size(); ++k) operands_[k] = arranged(operands_[k], order);
    const Value old = old_->result();
    return restore(graph_.add(std::move(attributes), operands_, {old.dtype(), permuted(old.shape(), order)}), order);
  }

  /// The old result, from its transpose into `order`.
  Value restore(Value result, const Order& order) {
    orders_[old_->result()] = order;
    return transpose(result, inverseOf(order));
  }

  Value elementwise() {
    const Order* order = leadingOrder();
    return order != nullptr ? build(old_->attributes, *order, 0) : Value();
  }
  /// A copy has chosen its order.
  Value carry(const op::Map& step) { return step.op == ScalarOp::Copy ? Value() : elementwise(); }
  Value carry(const op::Assert&) { return elementwise(); }

  Value carry(const op::Reindex& view) {
    orders_[old_->result()] = orderThrough(view.index);
    return {};
  }

  Value carry(const op::Pad& pad) {
    if (orderOf(old_->operands[0]) == nullptr) return {};
    const Order order = orderThrough(pad.index);
    return build(op::Pad{arrangeSource(pad.index, order), reordered(pad.inside, order)}, order, 1);
  }

  /// An upsampling that ends in an output would be transposed at its largest, so its source is transposed instead.
  bool enlargesForOutput(const op::Gather& gather) const {
    const Value source = old_->operands[0];
    const int axis = gather.axes[0];
    return gather.axes.size() == 1 && source.rank() == 4 && axis > 1 && old_->result().rank() == source.rank() + 1 &&
           !provablyAtMost(old_->result().size(axis), source.size(axis)) && !needsLayout_.contains(old_->result());
  }

  Value carry(const op::Gather& gather) {
    if (orderOf(old_->operands[0]) == nullptr) return {};
    if (enlargesForOutput(gather)) {
      operands_[0] = map(ScalarOp::Copy, {operands_[0]});
      return graph_.add(gather, operands_, old_->result().type());
    }
    const Order order = orderThrough(gather.index, &gather);
    const Order depths = inverseOf(*orderOf(old_->operands[0]));
    op::Gather moved = {arrangeSource(gather.index, order), gather.axes};
    for (int& axis : moved.axes) axis = depths[axis];
    return build(std::move(moved), order, 1);
  }

  Value carry(const op::Concat& concat) {
    // The copies that fill an output may as well transpose.
    const Order* order = leadingOrder();
    if (order == nullptr || std::ranges::find(outputs_, old_->result()) != outputs_.end()) return {};
    return build(op::Concat{inverseOf(*order)[concat.axis]}, *order, 0);
  }

  Value carry(const op::Reduce& reduce) {
    Order all = *orderOf(old_->operands[0]);
    const int kept = old_->result().rank();
    std::ranges::stable_partition(all, [&](int axis) { return axis < kept; });
    operands_[0] = transpose(operands_[0], all);
    return build(reduce, Order(all.begin(), all.begin() + kept), 1);
  }

  Value groupNorm() {
    const Value image = imageOfGroupNorm(*old_);
    const Order* order = image ? orderOf(image) : nullptr;
    if (order == nullptr || order->front() != 0 || order->back() != 1) return {};
    return restore(groupNormChannelsLast(*old_, transpose((*rewriter_)(image), *order), *rewriter_), *order);
  }

  /// A run of axes goes where its innermost one is. So channels stay innermost when they are split or merged, also with
  /// pixels, as in a depth-to-space.
  Value carry(const op::Reshape&) {
    const Value x = old_->operands[0];
    if (x.rank() == 0 || old_->result().rank() == 0) return {};
    if (const Value normalized = groupNorm()) return normalized;
    const Order depths = inverseOf(*orderOf(x));
    std::vector<AxisRun> runs = runsOf(x.shape(), old_->result().shape());
    std::ranges::stable_sort(runs, {}, [&](const AxisRun& run) {
      return *std::max_element(depths.begin() + run.fromBegin, depths.begin() + run.fromEnd);
    });
    Order from;
    Order to;
    for (const AxisRun& run : runs) {
      std::ranges::copy(axesFrom(run.fromBegin, run.fromEnd), std::back_inserter(from));
      std::ranges::copy(axesFrom(run.toBegin, run.toEnd), std::back_inserter(to));
    }
    operands_[0] = transpose(operands_[0], from);
    return build(op::Reshape{}, to, 1);
  }

  /// A composite needs its rows in one piece. Where they are not, `spelled` gives it in reductions along an axis.
  Value alongRows(const std::function<Value(Value, int)>& spelled) {
    const Order order = *orderOf(old_->operands[0]);
    const int axis = inverseOf(order).back();
    const Value x = transpose(operands_[0], order);
    if (elementCount(slice(x.shape(), axis + 1)) != 1) return restore(spelled(x, axis), order);
    Order rowsLast = order;
    std::rotate(rowsLast.begin() + axis, rowsLast.begin() + axis + 1, rowsLast.end());
    return build(old_->attributes, rowsLast, 0);
  }
  Value carry(const op::Softmax&) { return alongRows(softmax); }
  Value carry(const op::Normalize& norm) {
    return alongRows([&](Value x, int axis) {
      const Value average = norm.centered ? mean(x, {axis}, true) : scalar(graph_, x.dtype(), 0);
      const Value variance = mean(map(ScalarOp::SquaredDifference, x, average), {axis}, true);
      return (x - average) * (1 / sqrt(variance + norm.epsilon));
    });
  }

  Value carry(const auto&) { return {}; }

  Graph& graph_;
  std::unordered_map<Value, Order> orders_;  // of old values
  std::vector<Value> outputs_;
  std::unordered_set<Value> needsLayout_;  // old values that lead to an op which gains by a layout
  const Op* old_ = nullptr;
  const Rewriter* rewriter_ = nullptr;
  std::vector<Value> operands_;  // the new values of its operands
};

}  // namespace

bool carryLayouts(Graph& graph) {
  LayoutCarrier carrier(graph);
  if (!carrier.hasWork()) return false;
  Rewriter::run(graph, [&](const Op& old, Value, const Rewriter& rewriter) { return carrier(old, rewriter); });
  return true;
}

}  // namespace vmx::compiler
