#include "compiler/kernel/element_reader.h"

#include <algorithm>

namespace vmx::compiler {
ElementReader::ElementReader(const Fusion& fusion, ExprPool& pool, std::vector<Value> results)
    : fusion_(fusion), pool_(pool) {
  launch_.buffers = std::move(results);
  for (Value& result : launch_.buffers) result = result ? fusion.ownerOf(result) : result;
}

int ElementReader::bufferOf(Value value) { return positionIn(launch_.buffers, fusion_.ownerOf(value)); }

Expr ElementReader::read(Value value, const Index& at) {
  if (const auto* constant = value.madeBy<op::Constant>(); constant != nullptr && value.count() == 1) {
    uint64_t bits = 0;
    std::memcpy(&bits, constant->data.bytes.data(), constant->data.bytes.size());
    return pool_.intern({.kind = ExprKind::Literal, .dtype = value.dtype(), .bits = bits});
  }
  if (fusion_.isStored(value)) return pool_.load(bufferOf(value), value.dtype(), fusion_.offsetOf(value, at));
  for (const auto& [index, element] : known_[value]) {
    if (index == at) return element;
  }
  Expr element = compute(value, at);
  known_[value].emplace_back(at, element);
  return element;
}

Expr ElementReader::compute(Value value, const Index& at) {
  const Op& op = value.op();
  // All nodes that broadcast equal constants share one op for it.
  if (!op.is<op::Reindex>() || !op.operands[0].op().isStatic) note(op);
  if (op.is<op::Reshape, op::Reindex>()) return read(op.operands[0], sourceIndex(op, at));
  if (op.is<op::Gather>()) return gather(op, at);
  if (const auto* formula = op.as<op::Formula>()) {
    return pool_.size(substituteIndices(formula->element, at), value.dtype());
  }
  if (const auto* sizes = op.as<op::Sizes>()) {
    return pool_.size(entryAt(sizes->elements, flatten(at, value.shape())), value.dtype());
  }
  if (const auto* pad = op.as<op::Pad>()) {
    return pool_.intern(
        {.kind = ExprKind::Guard,
         .dtype = value.dtype(),
         .dims = {substituteIndices(pad->inside, at)},
         .operands = {read(op.operands[0], substituteIndices(pad->index, at)), read(op.operands[1], at)}});
  }
  std::vector<Expr> operands;
  for (const Value operand : op.operands) operands.push_back(read(operand, at));
  return computeFrom(op, operands);
}

Expr ElementReader::computeFrom(const Op& op, const std::vector<Expr>& operands) {
  const DType dtype = op.result().dtype();
  if (const auto* check = op.as<op::Assert>()) {
    const int fault = positionIn(launch_.faults, check->parts) + 1;
    return pool_.intern({.kind = ExprKind::Assert, .dtype = dtype, .slot = fault, .operands = operands});
  }
  VMX_ASSERT(op.is<op::Map>());
  const ScalarOp scalarOp = op.as<op::Map>()->op;
  if (scalarOp == ScalarOp::Gelu) noteComposite("gelu");
  return pool_.intern({.kind = ExprKind::Apply, .dtype = dtype, .op = scalarOp, .operands = operands});
}

Expr ElementReader::gather(const Op& op, const Index& at) {
  const Address table = fusion_.firstOperandAt(op, tableIndex(op, at));
  ExprNode load = {
      .kind = ExprKind::Load, .dtype = table.base.dtype(), .slot = bufferOf(table.base), .dims = {table.offset}};
  for (size_t k = 1; k < op.operands.size(); ++k) {
    const Linear offset = linearIn(load.dims[0], position::kGathered + static_cast<int>(k) - 1).value();
    load.dims[0] = offset.base;
    load.dims.push_back(offset.stride);
    load.operands.push_back(read(op.operands[k], at));
  }
  return pool_.intern(std::move(load));
}

Expr ElementReader::finish(const Chain& chain, Expr head) {
  note(*chain.head);
  std::unordered_map<Value, Expr> done = {{chain.head->result(), head}};
  const std::function<Expr(Value)> elementOf = [&](Value member) {
    if (const auto known = done.find(member); known != done.end()) return known->second;
    const Op& op = member.op();
    std::vector<Expr> operands;
    for (const Value operand : op.operands) {
      operands.push_back(chain.places.contains(operand) ? elementOf(operand) : read(operand, chain.places.at(member)));
    }
    note(op);
    return done[member] = op.is<op::Reshape, op::Reindex>() ? operands[0] : computeFrom(op, operands);
  };
  return elementOf(chain.last);
}

void ElementReader::note(const Op& op) {
  for (const Origin* origin : op.origins) {
    positionIn(launch_.origins, origin);
    if (!origin->composite.empty()) noteComposite(origin->composite);
  }
}

void ElementReader::noteComposite(const std::string& name) { positionIn(launch_.composites, name); }

Launch ElementReader::take(KernelSpec spec) {
  launch_.spec = std::move(spec);
  return std::move(launch_);
}

}  // namespace vmx::compiler
