#include "compiler/ir/graph.h"

#include <algorithm>

#include "compiler/ir/canonical.h"
#include "compiler/ir/failure.h"
#include "compiler/shape/hash.h"
#include "compiler/shape/proof.h"
#include "format/layout.h"

namespace vmx::compiler {
namespace {

size_t hashOf(const Op& op) {
  size_t hash = op.attributes.index();
  for (const Value operand : op.operands) mixInto(hash, operand.hash());
  forEachDim(op, [&](Dim dim) { mixInto(hash, dim.hash()); });
  if (const auto* constant = op.as<op::Constant>()) {
    const std::span<const std::byte> bytes = constant->data.bytes;
    if (bytes.size() > Blob::kComparedBytes) return std::hash<const void*>()(bytes.data());
    mixInto(hash, std::hash<std::string_view>()(asText(bytes)));
  }
  return hash;
}

void simplifyAll(Attributes& attributes) {
  forEachDim(attributes, [](Dim& dim) { dim = simplify(dim); });
}

}  // namespace

const Type& Value::type() const {
  if (const uint32_t epoch = graph().scope().epoch(); op_->typeEpoch != epoch) {
    for (Type& type : op_->types) {
      for (Dim& size : type.shape) size = simplify(size);
    }
    op_->typeEpoch = epoch;
  }
  return op_->types.at(number_);
}

std::vector<Value> Op::results() const {
  std::vector<Value> all;
  all.reserve(types.size());
  for (size_t number = 0; number < types.size(); ++number) all.push_back(result(static_cast<int>(number)));
  return all;
}

bool Op::hasEffect() const {
  return is<op::Parameter, op::Check, op::Append, op::Extend, op::Renew, op::Output>() ||
         std::ranges::any_of(regions, [](const Region& region) {
           return std::ranges::any_of(region.ops, [](const auto& inner) {
             return !inner->template is<op::Parameter>() && inner->hasEffect();
           });
         });
}

void forEachOp(const Region& region, const std::function<void(const Op&)>& visit) {
  for (const auto& op : region.ops) {
    for (const Region& inner : op->regions) forEachOp(inner, visit);
    visit(*op);
  }
}

void forEachUse(const Op& op, const std::function<void(Value)>& visit) {
  std::ranges::for_each(op.operands, visit);
  for (const Region& region : op.regions) {
    for (const auto& inner : region.ops) forEachUse(*inner, visit);
    std::ranges::for_each(region.results, visit);
  }
}

void forEachDim(const Op& op, const std::function<void(Dim)>& visit) {
  forEachDim(op.attributes, visit);
  for (const Type& type : op.types) std::ranges::for_each(type.shape, visit);
  for (const Region& region : op.regions) std::ranges::for_each(region.sizes, visit);
}

Graph::Graph() { open_.push_back({.region = &body_}); }

std::unique_ptr<Graph> Graph::sibling() const {
  auto other = std::make_unique<Graph>();
  other->evaluate = evaluate;
  other->externals = externals;
  other->scope_ = scope_;
  other->origins_ = origins_;
  return other;
}

Region Graph::takeBody() {
  VMX_ASSERT(!inNestedRegion());
  open_.front().byHash.clear();
  nextId_ = 0;
  return std::exchange(body_, {});
}

Value Graph::add(Attributes attributes, std::vector<Value> operands, Type type) {
  simplifyAll(attributes);
  type.shape = simplify(std::move(type.shape));
  if (type.shape.size() > kMaxRank) {
    fail({"a tensor of rank {} is past the limit of {}", type.shape.size(), kMaxRank}, ErrorKind::Unsupported);
  }
  if (const Dim count = elementCount(type.shape); provablyLess(kMaxElements, count)) {
    fail({"a tensor of shape {} is past the limit of 2^48 elements", type.shape}, ErrorKind::Unsupported);
  }
  if (const Value simpler = canonicalize(*this, attributes, operands, type)) return simpler;
  return addOp(std::move(attributes), std::move(operands), {std::move(type)}).result();
}

const Op& Graph::addOp(Attributes attributes, std::vector<Value> operands, std::vector<Type> types,
                       std::vector<Region> regions) {
  simplifyAll(attributes);
  for (Type& type : types) type.shape = simplify(std::move(type.shape));
  auto op = std::make_unique<Op>(Op{.attributes = std::move(attributes),
                                    .operands = std::move(operands),
                                    .types = std::move(types),
                                    .regions = std::move(regions),
                                    .origins = current_,
                                    .graph = this,
                                    .id = nextId_++,
                                    .typeEpoch = scope_->epoch()});
  op->isStatic = isStatic(*op);
  if (op->regions.empty() && !op->is<op::Parameter>()) {
    const size_t hash = hashOf(*op);
    if (const Op* equal = findEqual(*op, hash)) return *equal;
    open_.back().byHash.emplace(hash, op.get());
  }
  return *open_.back().region->ops.emplace_back(std::move(op));
}

const Op* Graph::findEqual(const Op& op, size_t hash) const {
  for (const OpenRegion& open : open_) {
    for (auto [entry, end] = open.byHash.equal_range(hash); entry != end; ++entry) {
      const Op& other = *entry->second;
      if (other.operands == op.operands && other.types == op.types && sameAttributes(other.attributes, op.attributes)) {
        return &other;
      }
    }
  }
  return nullptr;
}

bool Graph::isStatic(const Op& op) const {
  if (op.is<op::Invoke>() || (op.is<op::Dequantize>() && op.as<op::Dequantize>()->inEachRun)) return false;
  // A fault in a branch that is never taken must not fail the compile.
  if (op.hasEffect() || !op.regions.empty() || (op.is<op::Assert>() && inNestedRegion())) return false;
  bool symbolic = false;
  forEachDim(op, [&](Dim dim) { symbolic = symbolic || (!dim.isConstant() && containsKind(dim, DimKind::Symbol)); });
  return !symbolic && std::ranges::all_of(op.operands, [](Value operand) { return operand.op().isStatic; });
}

std::vector<Dim> Graph::enclosingTurns() const {
  std::vector<Dim> turns;
  for (const OpenRegion& open : open_) {
    if (open.turn) turns.push_back(*open.turn);
  }
  return turns;
}

Region Graph::buildRegion(const std::function<void(Region&)>& fill, std::optional<Dim> turn) {
  Region region;
  open_.push_back({.region = &region, .turn = turn});
  try {
    fill(region);
  } catch (Failure& failure) {
    for (const auto& op : region.ops) failure.forget(boundSymbols(op->attributes));
    open_.pop_back();
    throw;
  } catch (...) {
    open_.pop_back();
    throw;
  }
  open_.pop_back();
  return region;
}

void Graph::require(Dim condition, const Message& failure) {
  condition = simplify(condition);
  if (condition == 1 || scope_->isAssumed(condition)) return;
  if (condition == 0) fail(failure);
  const auto knownOnEntry = [&](Dim dim) { return scope_->isKnownOnEntry(dim); };
  if (!inNestedRegion() && knownOnEntry(condition) && std::ranges::all_of(failure.values, knownOnEntry)) {
    scope_->assume(condition, located(failure));
  } else {
    addOp(op::Check{condition, located(failure)}, {}, {});
  }
}

void Graph::relabel(Value value, std::vector<const Origin*> origins) {
  VMX_ASSERT(&value.graph() == this);
  const_cast<Op&>(value.op()).origins = std::move(origins);  // the graph owns its ops
}

void Graph::fail(const Message& failure, ErrorKind kind) const { throw Failure(kind, located(failure)); }

Message Graph::located(const Message& text) const {
  return current_.empty() ? text : Message("{}: {}", current_.front()->label, text);
}

}  // namespace vmx::compiler
