#include "compiler/ir/verify.h"

#include <algorithm>
#include <unordered_set>

#include "compiler/ir/arithmetic.h"
#include "compiler/ir/print.h"
#include "compiler/shape/proof.h"

namespace vmx::compiler {
namespace {

/// The typing rule of each primitive.
class TypeRules {
 public:
  explicit TypeRules(const Op& op) : op_(op), x_(op.operands) {}

  bool operator()(const op::Constant& constant) const {
    return result().count() * bytesOf(result().dtype()) == std::ssize(constant.data.bytes);
  }
  bool operator()(const op::Sizes& sizes) const { return result().count() == std::ssize(sizes.elements); }
  bool operator()(const op::Formula& formula) const {
    return !isFloat(result().dtype()) && usesAxes({formula.element});
  }

  bool operator()(const op::Map& map) const {
    if (x_.size() != infoOf(map.op).arity || !shapedLikeResult(0)) return false;
    if (map.op == ScalarOp::Cast || map.op == ScalarOp::RoundToHalf) return true;
    if (map.op == ScalarOp::Bitcast) return bitsOf(x_[0].dtype()) == bitsOf(result().dtype());
    const DType dtype = x_.back().dtype();
    if (map.op == ScalarOp::Select && x_[0].dtype() != DType::Bool) return false;
    return x_[map.op == ScalarOp::Select ? 1 : 0].dtype() == dtype &&
           result().dtype() == (isComparison(map.op) ? DType::Bool : dtype);
  }

  bool operator()(const op::Assert& check) const {
    return x_.size() == check.parts.size() + 1 && shapedLikeResult(0) && keepsDType() && x_[1].dtype() == DType::Bool;
  }

  bool operator()(const op::Dequantize& form) const {
    return std::ssize(x_) == 1 + int{form.hasZero} + int{form.hasScale} && shapedLikeResult(0) &&
           isInteger(x_[0].dtype()) && (!form.hasZero || x_[1].dtype() == x_[0].dtype()) &&
           result().dtype() == (form.hasScale ? DType::F32 : DType::I32);
  }
  bool operator()(const op::Quantize&) const {
    return x_.size() == 3 && shapedLikeResult(0) && x_[0].dtype() == DType::F32 && x_[1].dtype() == DType::F32 &&
           x_[2].dtype() == result().dtype();
  }

  bool operator()(const op::Reshape&) const { return x_.size() == 1 && keepsDType(); }
  bool operator()(const op::Reindex& view) const { return x_.size() == 1 && indexes(view.index); }
  bool operator()(const op::Pad& pad) const {
    return x_.size() == 2 && indexes(pad.index) && usesAxes({pad.inside}) && shapedLikeResult(1) &&
           x_[1].dtype() == result().dtype();
  }
  bool operator()(const op::Gather& gather) const {
    return x_.size() == gather.axes.size() + 1 && indexes(gather.index) && shapedLikeResult(1) &&
           std::all_of(x_.begin() + 1, x_.end(), [](Value positions) { return positions.dtype() == DType::I64; });
  }

  bool operator()(const op::Concat& concat) const {
    return std::ranges::all_of(x_, [&](Value part) {
      return part.dtype() == result().dtype() &&
             provablyEqual(part.shape(), replaced(result().shape(), concat.axis, part.size(concat.axis)));
    });
  }

  bool operator()(const op::Scatter& scatter) const {
    return x_.size() == 3 && keepsDType() && provablyEqual(x_[0].shape(), result().shape()) &&
           x_[1].dtype() == DType::I64 && x_[2].dtype() == result().dtype() && x_[2].rank() == result().rank() &&
           provablyEqual(x_[1].shape(), x_[2].shape()) && scatter.axis < result().rank();
  }

  bool operator()(const op::Sort&) const {
    return (x_[0].dtype() == DType::I32 || x_[0].dtype() == DType::I64) && result().dtype() == DType::I64 &&
           provablyEqual(slice(x_[0].shape(), 0, -2), slice(result().shape(), 0, -1)) &&
           (x_[0].size(-2) == 1 || provablyEqual(x_[0].size(-1), result().size(-1)));
  }
  bool operator()(const op::Compact&) const {
    return x_[0].dtype() == DType::Bool && x_[0].rank() == 1 && result().dtype() == DType::I64 && result().rank() == 1;
  }
  bool operator()(const op::Nms&) const {
    return x_.size() == 6 && x_[0].dtype() == DType::I32 && x_[1].type() == Type{DType::F32, {}} &&
           result().dtype() == DType::I64 &&
           provablyEqual(slice(x_[0].shape(), 0, 2), slice(result().shape(), 0, -1)) &&
           std::all_of(x_.begin() + 2, x_.end(), [&](Value edge) {
             return edge.dtype() == DType::F32 && provablyEqual(edge.shape(), {x_[0].size(0), x_[0].size(2)});
           });
  }

  bool operator()(const op::Forest&) const {
    return x_.size() == 4 && x_[0].rank() == 2 && x_[1].dtype() == x_[0].dtype() &&
           x_[1].size(1) == op::Forest::kFields && x_[2].dtype() == DType::I32 && x_[2].rank() == 4 &&
           x_[3].dtype() == DType::F64 && result().dtype() == DType::F64 &&
           provablyEqual(result().shape(), {x_[2].size(0), x_[0].size(0), x_[3].size(1)});
  }

  bool operator()(const op::Reduce&) const {
    return keepsDType() && x_[0].rank() > result().rank() &&
           provablyEqual(slice(x_[0].shape(), 0, result().rank()), result().shape());
  }

  bool operator()(const op::MatMul&) const {
    const Shape right = join(slice(result().shape(), 0, -2), Shape{x_[0].size(-1), result().size(-1)});
    return keepsDType() && x_[1].dtype() == result().dtype() && provablyEqual(x_[1].shape(), right) && keepsRows();
  }
  bool operator()(const op::Conv& conv) const {
    return keepsDType() && x_[1].dtype() == result().dtype() && x_[1].rank() == x_[0].rank() && slides(conv.window) &&
           provablyEqual(x_[1].size(0), result().size(1));
  }
  bool operator()(const op::PackedMatMul& matmul) const {
    const Dim depth = x_[0].size(-1);
    const Dim columns = result().size(-1);
    Shape right = {columns, depth};
    if (x_[1].rank() > 2) right = {ceilDiv(columns, x_[1].size(2)), depth, x_[1].size(2)};
    if (matmul.bits == 16) {
      right = replaced(result().shape(), result().rank() - 2, depth);
    } else if (matmul.bits == 0 && x_[1].rank() == 4) {
      right = {right[0], floorDiv(depth, 2), right[2], 2};
    } else if (matmul.bits != 0 && x_[1].dtype() == DType::I32) {
      right = replaced(result().shape(), result().rank() - 2, floorDiv(depth, 4));
    } else if (matmul.bits != 0) {
      right = {right[0], floorDiv(depth * matmul.bits, 32), right.at(2), 4};
    }
    return givesSums() && provablyEqual(x_[1].shape(), right) && keepsRows();
  }
  bool operator()(const op::PackedConv& conv) const {
    const Value weights = x_[1];
    return givesSums() && weights.dtype() == x_[0].dtype() && slides(conv.window) && weights.rank() >= 4 &&
           weights.size(0).isConstant() && weights.size(3).isConstant();
  }
  bool operator()(const op::Scan&) const { return worksOnRows(); }
  bool operator()(const op::Softmax&) const {
    if (x_.size() == 1) return worksOnRows();
    return x_[0].type() == result().type() && x_[1].type() == Type{result().dtype(), slice(result().shape(), 0, -1)};
  }
  bool operator()(const op::Normalize&) const { return worksOnRows(); }
  bool operator()(const op::Read& read) const {
    return x_[0].dtype() == DType::I64 && x_[0].count() == std::ssize(read.binds);
  }
  bool operator()(const op::Seed& seed) const { return x_.empty() && seed.binds.size() == 1; }
  bool operator()(const op::If& branch) const {
    return op_.regions.size() == 2 && std::ranges::all_of(op_.regions, [&](const Region& region) {
             return region.sizes.size() == branch.binds.size() && yieldsResults(region);
           });
  }
  bool operator()(const op::Loop& loop) const {
    return op_.regions.size() == 1 && loop.initial.size() == loop.binds.size() &&
           op_.regions[0].sizes.size() == loop.binds.size() && x_.size() <= op_.types.size() &&
           yieldsResults(op_.regions[0]);
  }
  bool operator()(const op::Infer& infer) const { return infer.external < std::ssize(op_.graph->externals); }
  bool operator()(const op::Invoke& call) const { return call.external < std::ssize(op_.graph->externals); }
  bool operator()(const op::Parameter&) const { return x_.empty(); }
  bool operator()(const op::Check& check) const { return check.condition.indices() == 0; }
  bool operator()(const op::Extend& extend) const {
    return x_.empty() && extend.binds.size() == 1 && extend.inputs.size() == op_.types.size() &&
           extend.outputs.size() == op_.types.size();
  }
  bool operator()(const op::Renew& renew) const {
    return x_.size() == 1 && x_[0].dtype() == DType::I64 && renew.axis < result().rank();
  }
  bool operator()(const op::Append& append) const {
    return x_.size() == 2 && x_[0].type() == result().type() && x_[1].dtype() == result().dtype() &&
           provablyEqual(x_[1].shape(), replaced(result().shape(), append.axis, x_[1].size(append.axis)));
  }
  bool operator()(const op::Output&) const { return x_.size() == 1; }

 private:
  Value result() const { return op_.result(); }
  bool yieldsResults(const Region& region) const {
    return std::ranges::equal(region.results, op_.types, {}, &Value::dtype, &Type::dtype);
  }
  bool givesSums() const {
    const DType dtype = x_[0].dtype();
    return result().dtype() == (isInteger(dtype) && bitsOf(dtype) < 32 ? DType::I32 : accumulatorOf(dtype));
  }
  bool keepsRows() const { return provablyEqual(slice(x_[0].shape(), 0, -1), slice(result().shape(), 0, -1)); }
  bool slides(const op::Window& window) const {
    return x_[0].rank() == std::ssize(window.taps) + 2 && result().rank() == x_[0].rank() &&
           provablyEqual(x_[0].size(0), result().size(0));
  }
  bool keepsDType() const { return x_.at(0).dtype() == result().dtype(); }
  bool usesAxes(const Index& index) const { return indicesOf(index) < indexBit(result().rank()); }
  bool indexes(const Index& index) const {
    return keepsDType() && std::ssize(index) == x_[0].rank() && usesAxes(index);
  }
  bool worksOnRows() const { return result().rank() > 0 && keepsDType() && shapedLikeResult(0); }
  bool shapedLikeResult(int first) const {
    return std::all_of(x_.begin() + first, x_.end(),
                       [&](Value operand) { return provablyEqual(operand.shape(), result().shape()); });
  }

  const Op& op_;
  const std::vector<Value>& x_;
};

class Verifier {
 public:
  Verifier(const Graph& graph, std::string_view stage) : graph_(graph), stage_(stage) {}

  void verify(const Region& region) {
    for (const auto& op : region.ops) verify(*op);
    for (const Value result : region.results) expect(defined_.contains(&result.op()), result.op(), "is out of reach");
    for (const Dim size : region.sizes) VMX_ASSERT(isBound(size));
    for (const auto& op : region.ops) {
      defined_.erase(op.get());
      for (const Dim symbol : boundSymbols(op->attributes)) bound_.erase(symbol);
    }
  }

 private:
  void verify(const Op& op) {
    for (const Value operand : op.operands) expect(defined_.contains(&operand.op()), op, "uses an undefined value");
    for (const Dim symbol : boundSymbols(op.attributes)) expect(bound_.insert(symbol).second, op, "rebinds a symbol");
    for (const Region& region : op.regions) verify(region);
    forEachDim(op.attributes, [&](Dim dim) { expect(isBound(dim), op, "uses an unbound symbol"); });
    for (const Type& type : op.types) {
      expect(type.dtype != DType::None && indicesOf(type.shape) == 0 &&
                 std::ranges::all_of(type.shape, [&](Dim size) { return isBound(size); }),
             op, "has an incomplete type");
    }
    expect(std::visit(TypeRules(op), op.attributes), op, "is ill-typed");
    defined_.insert(&op);
  }

  bool isBound(Dim dim) const {
    std::vector<Dim> symbols;
    collectSymbols(dim, symbols);
    return std::ranges::all_of(symbols, [&](Dim symbol) {
      return bound_.contains(symbol) || graph_.scope().symbols()[symbol.node()->number].isInput;
    });
  }

  void expect(bool holds, const Op& op, std::string_view complaint) const {
    if (holds) return;
    std::vector<std::string> types;
    for (const Value operand : op.operands)
      types.push_back(defined_.contains(&operand.op()) ? toString(operand.type()) : "?");
    for (const Type& type : op.types) types.push_back("-> " + toString(type));
    throw InternalError("after {}, {}({}) of {} {}", stage_, nameOf(op.attributes), fmt::join(types, " "),
                        op.origins.empty() ? "no node" : op.origins[0]->label, complaint);
  }

  const Graph& graph_;
  std::string_view stage_;
  std::unordered_set<const Op*> defined_;
  std::unordered_set<Dim> bound_;
};

}  // namespace

void verify(const Graph& graph, std::string_view stage) { Verifier(graph, stage).verify(graph.body()); }

}  // namespace vmx::compiler
