#include "compiler/kernel/lowering.h"

#include <algorithm>
#include <utility>

#include "compiler/kernel/conv_lowering.h"
#include "compiler/kernel/loop_shaping.h"
#include "compiler/kernel/selection_lowering.h"

namespace vmx::compiler {
namespace {

/// Builds the spec of one group.
class GroupLowering {
 public:
  GroupLowering(const Group& group, const Fusion& fusion, ExprPool& pool)
      : group_(group),
        head_(*group.chains[0].head),
        scope_(head_.graph->scope()),
        pool_(pool),
        reader_(fusion, pool, {group.result()}),
        loops_(head_.result().shape()),
        at_(scope_.indices(loops_)) {}

  Launch run() {
    KernelSpec spec = group_.isAttention()
                          ? attention()
                          : std::visit([&](const auto& head) { return lower(head); }, head_.attributes);
    Launch launch = reader_.take(std::move(spec));
    HeavyOp& heavy = launch.heavyOps.emplace_back(HeavyOp{operation(), head_.origins});
    std::vector<const Origin*> fused = launch.origins;
    std::ranges::stable_sort(fused, {}, &Origin::number);
    for (const Origin* origin : fused) positionIn(heavy.origins, origin);
    return launch;
  }

 private:
  std::string operation() const {
    if (group_.isAttention()) return std::string(AttentionSpec::kName);
    const bool isSelected = !head_.origins.empty() && !head_.origins.front()->operation.empty();
    return isSelected ? head_.origins.front()->operation : std::string(nameOf(head_.attributes));
  }

  Store storeOf(Expr headElement) {
    const Chain& chain = group_.chains.back();
    return {0, reader_.fusion().offsetOf(chain.last, chain.places.at(chain.last)), reader_.finish(chain, headElement)};
  }

  KernelSpec nest(Expr headElement, Dim rowBytes = 0) {
    return shapeLoops({loops_, storeOf(headElement), rowBytes}, scope_, pool_);
  }

  KernelSpec lower(const op::Reduce& reduce) {
    const Value x = head_.operands[0];
    Shape reduced;
    Index at = at_;
    for (const Dim size : slice(x.shape(), static_cast<int>(loops_.size()))) {
      at.push_back(scope_.index(position::kReduction + static_cast<int>(reduced.size()), size));
      if (size != 1) reduced.push_back(size);
    }
    return nest(pool_.reduce(reduce.combine, reduced, reader_.read(x, at)));
  }

  KernelSpec lower(const op::Scan& scan) {
    Expr input = reader_.read(head_.operands[0], at_);
    return ScanSpec{loops_, scan.combine, input, storeOf(pool_.result(input->dtype))};
  }

  // The composites pass over a row several times. What is more than a plain load is remembered by the first pass.

  Dim column() const { return scope_.index(position::kReduction, loops_.back()); }
  Dim rowBytes() const { return loops_.back() * bytesOf(head_.result().dtype()); }
  Expr rowElement(Dim at) { return reader_.read(head_.operands[0], join(slice(at_, 0, -1), Index{at})); }
  Expr overRow(ScalarOp combine, Expr body) { return pool_.reduce(combine, {loops_.back()}, body); }

  Expr remember(Expr x) {
    return pool_.intern({.kind = ExprKind::Remember, .dtype = x->dtype, .dims = {column()}, .operands = {x}});
  }
  Expr recall(Expr pass, Dim at) {
    return pool_.intern({.kind = ExprKind::Recall, .dtype = pass->dtype, .dims = {at}, .operands = {pass}});
  }
  bool isPlainLoad() {
    Expr x = rowElement(column());
    return x->kind == ExprKind::Load && linearIn(x->dims[0], position::kReduction).has_value();
  }
  Expr firstRead() { return isPlainLoad() ? rowElement(column()) : remember(rowElement(column())); }
  Expr laterRead(Expr firstPass, Dim at) { return isPlainLoad() ? rowElement(at) : recall(firstPass, at); }

  KernelSpec lower(const op::Softmax&) {
    reader_.noteComposite("softmax");
    Expr sink = sinkOf(group_.chains[0]);
    Expr firstPass = overRow(ScalarOp::Max, firstRead());
    Expr peak = sink != nullptr ? pool_.apply(ScalarOp::Max, {firstPass, sink}) : firstPass;
    auto weightOf = [&](Expr x) { return pool_.apply(ScalarOp::ExpBelowOne, {pool_.apply(ScalarOp::Sub, {x, peak})}); };
    Expr secondPass = overRow(ScalarOp::Add, remember(weightOf(laterRead(firstPass, column()))));
    Expr total = sink != nullptr ? pool_.apply(ScalarOp::Add, {secondPass, weightOf(sink)}) : secondPass;
    Expr scale = pool_.apply(ScalarOp::Div, {pool_.number(total->dtype, 1), total});
    return nest(pool_.apply(ScalarOp::Mul, {recall(secondPass, at_.back()), scale}), rowBytes());
  }

  /// Null if the softmax at the head of the chain has none.
  Expr sinkOf(const Chain& weights) {
    const Op& softmax = *weights.head;
    if (softmax.operands.size() == 1) return nullptr;
    return reader_.read(softmax.operands[1], slice(weights.places.at(softmax.result()), 0, -1));
  }

  KernelSpec lower(const op::Normalize& norm) {
    reader_.noteComposite(norm.centered ? "layer_norm" : "rms_norm");
    const DType dtype = head_.result().dtype();
    auto square = [&](Expr x) { return pool_.apply(ScalarOp::Mul, {x, x}); };
    auto average = [&](Expr total) { return pool_.apply(ScalarOp::Div, {total, pool_.size(loops_.back(), dtype)}); };

    Expr firstPass = overRow(ScalarOp::Add, norm.centered ? firstRead() : square(firstRead()));
    auto deviation = [&](Dim at) {
      Expr x = laterRead(firstPass, at);
      return norm.centered ? pool_.apply(ScalarOp::Sub, {x, average(firstPass)}) : x;
    };
    Expr variance = average(norm.centered ? overRow(ScalarOp::Add, square(deviation(column()))) : firstPass);
    Expr spread =
        pool_.apply(ScalarOp::Sqrt, {pool_.apply(ScalarOp::Add, {variance, pool_.number(dtype, norm.epsilon)})});
    Expr scale = pool_.apply(ScalarOp::Div, {pool_.number(dtype, 1), spread});
    return nest(pool_.apply(ScalarOp::Mul, {deviation(at_.back()), scale}), rowBytes());
  }

  /// It lacks the right operand and the store.
  MatMulSpec matmulWithLeft() {
    MatMulSpec spec = {.batch = slice(loops_, 0, -2),
                       .rows = head_.result().size(-2),
                       .columns = loops_.back(),
                       .depth = head_.operands[0].size(-1),
                       .leftType = head_.operands[0].dtype()};
    const Dim depth = scope_.index(spec.depthPosition(), spec.depth);
    const Address left = reader_.fusion().firstOperandAt(head_, join(slice(at_, 0, -1), Index{depth}));
    const Linear rows = linearIn(linearIn(left.offset, spec.depthPosition()).value().base, spec.rowPosition()).value();
    spec.leftBuffer = reader_.bufferOf(left.base);
    spec.leftOffset = rows.base;
    spec.leftStride = rows.stride;
    return spec;
  }

  KernelSpec lower(const op::MatMul& matmul) {
    MatMulSpec spec = matmulWithLeft();
    spec.isExact = matmul.isExact;
    const Dim depth = scope_.index(spec.depthPosition(), spec.depth);
    spec.right = reader_.read(head_.operands[1], replaced(at_, spec.rowPosition(), depth));
    spec.store = storeOf(pool_.result(head_.result().dtype()));
    return spec;
  }

  KernelSpec lower(const op::PackedMatMul& matmul) {
    MatMulSpec spec = matmulWithLeft();
    const Value weights = head_.operands[1];
    if (matmul.bits == 16 || (matmul.bits != 0 && weights.dtype() == DType::I32)) {
      const Dim word = scope_.index(spec.depthPosition(), weights.size(-2));
      spec.right = reader_.read(weights, replaced(at_, spec.rowPosition(), word));
      spec.panels = panelsOf(matmul);
    } else if (weights.rank() == 2) {
      spec.right = reader_.read(weights, {at_.back(), scope_.index(spec.depthPosition(), spec.depth)});
    } else {
      spec.packedBuffer = reader_.bufferOf(weights);
      spec.panels = panelsOf(matmul);
      spec.panels.width = weights.size(2).constant();
    }
    for (Dim* count : {&spec.depth, &spec.leftOffset, &spec.leftStride}) *count = floorDiv(*count, depthGroupOf(head_));
    spec.store = storeOf(pool_.result(head_.result().dtype()));
    return spec;
  }

  Panels panelsOf(const op::PackedMatMul& matmul) {
    const std::vector<Value>& operands = head_.operands;
    Panels panels = {operands[1].dtype(), matmul.bits, matmul.block, matmul.roundsLeft};
    if (matmul.block == 0) return panels;
    panels.scaleBuffer = reader_.bufferOf(operands[2]);
    panels.scaleType = operands[2].dtype();
    if (operands.size() > 3) panels.zeroBuffer = reader_.bufferOf(operands[3]);
    return panels;
  }

  KernelSpec lower(const op::PackedConv& conv) {
    return lowerConv(head_, conv.window, storeOf(pool_.result(head_.result().dtype())), reader_);
  }

  KernelSpec attention() {
    reader_.noteComposite("attention");
    const Op& matmul = *group_.chains[2].head;
    AttentionSpec spec = {.batch = slice(loops_, 0, -2),
                          .queries = head_.result().size(-2),
                          .keys = loops_.back(),
                          .depth = head_.operands[0].size(-1),
                          .width = matmul.result().size(-1)};
    const Dim depth = scope_.index(spec.depthPosition(), spec.depth);
    const Index& place = group_.chains[2].places.at(matmul.result());
    Expr result = pool_.result(DType::F32);
    spec.query = reader_.read(head_.operands[0], replaced(at_, spec.keyPosition(), depth));
    spec.key = reader_.read(head_.operands[1], replaced(at_, spec.queryPosition(), depth));
    spec.value = reader_.read(matmul.operands[1], replaced(place, matmul.result().rank() - 2, at_.back()));
    spec.score = reader_.finish(group_.chains[0], result);
    spec.weight = reader_.finish(group_.chains[1], result);
    spec.sink = sinkOf(group_.chains[1]);
    spec.store = storeOf(result);
    auto rounds = [](const Op& op) { return op.as<op::MatMul>()->declared == DType::BF16; };
    if (rounds(head_) && rounds(matmul)) spec.operandType = DType::BF16;
    return spec;
  }

  template <typename Primitive>
  KernelSpec lower(const Primitive&) {
    throw InternalError("{} cannot head a group", Primitive::kName);
  }

  const Group& group_;
  const Op& head_;
  ShapeScope& scope_;
  ExprPool& pool_;
  ElementReader reader_;
  Shape loops_;
  Index at_;
};

Launch nestOver(Value space, Dim offset, Expr element, ElementReader& reader) {
  return reader.take(shapeLoops({space.shape(), {0, offset, element}}, space.graph().scope(), reader.pool()));
}

/// Computes a part of a Concat or an Append straight into its place.
Launch lowerPart(const Op& op, Value part, int axis, Dim start, const Fusion& fusion, ExprPool& pool) {
  ElementReader reader(fusion, pool, {fusion.ownerOf(op.result())});
  reader.note(op);
  const Index at = axesOf(part);
  const Dim offset = fusion.offsetOf(op.result(), replaced(at, axis, start + at[axis]));
  return nestOver(part, offset, reader.read(part, at), reader);
}

std::vector<Launch> lowerConcat(const Op& op, const Fusion& fusion, ExprPool& pool) {
  const int axis = op.as<op::Concat>()->axis;
  std::vector<Launch> launches;
  Dim start = 0;
  for (const Value& part : op.operands) {
    if (!fusion.isInPlace(part)) launches.push_back(lowerPart(op, part, axis, start, fusion, pool));
    start = start + part.size(axis);
  }
  return launches;
}

}  // namespace

std::vector<Launch> lower(const Op& op, const Fusion& fusion, ExprPool& pool) {
  if (const Group* group = fusion.groups().of(op)) return {GroupLowering(*group, fusion, pool).run()};
  if (op.is<op::Concat>()) return lowerConcat(op, fusion, pool);
  if (const auto* append = op.as<op::Append>()) {
    return {lowerPart(op, op.operands[1], append->axis, append->start, fusion, pool)};
  }
  if (op.is<op::Sort, op::Compact, op::Nms, op::Forest>() || scattersInPlace(op)) {
    return {lowerSelection(op, fusion, pool)};
  }
  const Value value = op.result();
  ElementReader reader(fusion, pool, {value});
  const Index at = axesOf(value);
  if (op.is<op::Scatter>()) {
    reader.note(op);
    return {nestOver(value, flatten(at, value.shape()), reader.read(op.operands[0], at), reader),
            lowerSelection(op, fusion, pool)};
  }
  return {nestOver(value, fusion.offsetOf(value, at), reader.compute(value, at), reader)};
}

Launch lowerCopy(Value value, const Fusion& fusion, ExprPool& pool) {
  ElementReader reader(fusion, pool, {Value()});
  const Index at = axesOf(value);
  return nestOver(value, flatten(at, value.shape()), reader.read(value, at), reader);
}

}  // namespace vmx::compiler
