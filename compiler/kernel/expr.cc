#include "compiler/kernel/expr.h"

#include <array>
#include <bit>
#include <unordered_map>

#include "compiler/shape/hash.h"

namespace vmx::compiler {

size_t ExprPool::Hash::operator()(const ExprNode& node) const {
  size_t hash = node.bits;
  mixInto(hash, static_cast<size_t>(node.kind) << 48 | static_cast<size_t>(node.op) << 32 | node.slot);
  for (const Dim dim : node.dims) mixInto(hash, dim.hash());
  for (Expr operand : node.operands) mixInto(hash, std::hash<Expr>()(operand));
  return hash;
}

Expr ExprPool::intern(ExprNode node) {
  node.indices = node.kind == ExprKind::Result ? indexBit(position::kResult) : indicesOf(node.dims);
  for (Expr operand : node.operands) node.indices |= operand->indices;
  if (node.kind == ExprKind::Reduce) node.indices &= ~(indexBit(position::kGathered) - indexBit(position::kReduction));
  return &*nodes_.insert(std::move(node)).first;
}

Expr ExprPool::number(DType dtype, double value) {
  const uint64_t bits =
      dtype == DType::F64 ? std::bit_cast<uint64_t>(value) : std::bit_cast<uint32_t>(static_cast<float>(value));
  return intern({.kind = ExprKind::Literal, .dtype = dtype, .bits = bits});
}

Expr ExprPool::size(Dim value, DType dtype) {
  const DType exact = dtype == DType::Bool ? DType::Bool : DType::I64;
  return cast(intern({.kind = ExprKind::Size, .dtype = exact, .dims = {value}}), dtype);
}

Expr ExprPool::load(int buffer, DType dtype, Dim offset) {
  return intern({.kind = ExprKind::Load, .dtype = dtype, .slot = buffer, .dims = {offset}});
}

Expr ExprPool::apply(ScalarOp op, std::vector<Expr> operands) {
  const DType dtype = operands.back()->dtype;
  return intern({.kind = ExprKind::Apply, .dtype = dtype, .op = op, .operands = std::move(operands)});
}

Expr ExprPool::cast(Expr x, DType dtype) {
  if (x->dtype == dtype) return x;
  return intern({.kind = ExprKind::Apply, .dtype = dtype, .op = ScalarOp::Cast, .operands = {x}});
}

Expr ExprPool::reduce(ScalarOp combine, Shape extents, Expr body) {
  return intern(
      {.kind = ExprKind::Reduce, .dtype = body->dtype, .op = combine, .dims = std::move(extents), .operands = {body}});
}

Expr ExprPool::result(DType dtype) { return intern({.kind = ExprKind::Result, .dtype = dtype}); }

Expr ExprPool::rewrite(Expr root, const std::function<Expr(Expr)>& change) {
  std::unordered_map<Expr, Expr> rebuilt;
  forEachNode(root, [&](Expr old) {
    ExprNode node = *old;
    for (Expr& operand : node.operands) operand = rebuilt.at(operand);
    rebuilt[old] = change(intern(std::move(node)));
  });
  return rebuilt.at(root);
}

Expr ExprPool::mapDims(Expr root, const std::function<Dim(Dim)>& change) {
  return rewrite(root, [&](Expr old) {
    ExprNode node = *old;
    for (Dim& dim : node.dims) dim = change(dim);
    return intern(std::move(node));
  });
}

void forEachNode(Expr root, const std::function<void(Expr)>& visit) {
  std::unordered_set<Expr> seen;
  const std::function<void(Expr)> walk = [&](Expr node) {
    if (!seen.insert(node).second) return;
    for (Expr operand : node->operands) walk(operand);
    visit(node);
  };
  walk(root);
}

int contiguousLoads(Expr root, int position) {
  int count = 0;
  forEachNode(root, [&](Expr node) {
    if (node->kind != ExprKind::Load) return;
    const std::optional<Linear> offset = linearIn(node->dims[0], position);
    if (offset && offset->stride == 1) ++count;
  });
  return count;
}

std::string toString(Expr root) {
  static constexpr std::array kKinds = {"literal", "size",   "load",   "apply",    "guard",
                                        "assert",  "reduce", "result", "remember", "recall"};
  std::unordered_map<Expr, size_t> numbers;
  std::string text;
  forEachNode(root, [&](Expr node) {
    text += fmt::format("    e{} = {} {}", numbers.size(), nameOf(node->dtype), kKinds[static_cast<int>(node->kind)]);
    if (node->kind == ExprKind::Apply || node->kind == ExprKind::Reduce)
      text += fmt::format(" {}", infoOf(node->op).name);
    if (node->kind == ExprKind::Literal) text += fmt::format(" {:#x}", node->bits);
    if (node->kind == ExprKind::Load) text += fmt::format(" b{}", node->slot);
    if (!node->dims.empty()) text += " " + toString(node->dims);
    for (Expr operand : node->operands) text += fmt::format(" e{}", numbers.at(operand));
    text += "\n";
    numbers.emplace(node, numbers.size());
  });
  return text;
}

}  // namespace vmx::compiler
