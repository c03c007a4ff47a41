#pragma once

#include <deque>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "compiler/ir/ops.h"
#include "compiler/shape/scope.h"
#include "format/dtype.h"

namespace vmx::fb {
struct ExternalT;
}

namespace vmx::compiler {

class Graph;
struct Op;

struct Type {
  DType dtype = DType::None;
  Shape shape;
  friend bool operator==(const Type&, const Type&) = default;
};

/// One result of an op. It lives as long as the op, which is until the next pass ends.
class Value {
 public:
  Value() = default;
  Value(const Op& op, int number) : op_(&op), number_(number) {}

  explicit operator bool() const { return op_ != nullptr; }
  const Op& op() const { return *op_; }
  int number() const { return number_; }
  Graph& graph() const;

  /// In terms of all that the scope has learned so far.
  const Type& type() const;
  DType dtype() const { return type().dtype; }
  const Shape& shape() const { return type().shape; }
  int rank() const { return static_cast<int>(shape().size()); }
  /// A negative axis counts from the back.
  Dim size(int axis) const { return shape().at(axis < 0 ? axis + rank() : axis); }
  Dim count() const { return elementCount(shape()); }

  /// The attributes of the op that makes it, if that is a `Primitive`.
  template <typename Primitive>
  const Primitive* madeBy() const;
  Value operand(int number) const;

  size_t hash() const { return std::hash<const void*>()(op_) + number_; }
  friend bool operator==(const Value&, const Value&) = default;

 private:
  const Op* op_ = nullptr;
  int number_ = 0;
};

/// The ONNX node that an op stems from.
struct Origin {
  std::string name;
  std::string label;      // for messages: "node 'name' (Type)"
  std::string composite;  // the composite that the node is part of, if any
  size_t number = 0;      // rises in the order of the model
  /// On the op that does the sums of a matmul or a convolution: which of the two, and why no faster kernel applied.
  std::string operation;
  std::vector<std::string> reasons;
};

/// Ops in the order that they run. It may use the values and symbols of the regions around it.
struct Region {
  std::vector<std::unique_ptr<Op>> ops;
  /// What it hands to the op that owns it.
  std::vector<Value> results;
  std::vector<Dim> sizes;
};

struct Op {
  Attributes attributes;
  std::vector<Value> operands;
  mutable std::vector<Type> types;  // of the results
  std::vector<Region> regions;
  std::vector<const Origin*> origins;

  Graph* graph = nullptr;
  /// Rises in the order that ops are added; an op comes after those in its regions.
  uint32_t id = 0;
  /// It depends on no input and no symbol, so it could be computed while compiling.
  bool isStatic = false;
  mutable uint32_t typeEpoch = 0;

  template <typename Primitive>
  const Primitive* as() const {
    return std::get_if<Primitive>(&attributes);
  }
  template <typename... Primitives>
  bool is() const {
    return (std::holds_alternative<Primitives>(attributes) || ...);
  }
  Value result(int number = 0) const { return {*this, number}; }
  std::vector<Value> results() const;
  /// Whether it does more than compute its results.
  bool hasEffect() const;
};

/// Visits the ops of a region and of the regions inside it, each after those that it holds.
void forEachOp(const Region& region, const std::function<void(const Op&)>& visit);
/// Visits the values that an op uses: its operands, and the operands and results within its regions.
void forEachUse(const Op& op, const std::function<void(Value)>& visit);
/// Visits the expressions in an op's attributes and types, and the sizes that its regions hand to it.
void forEachDim(const Op& op, const std::function<void(Dim)>& visit);

/// One function in typed SSA form, and the place where ops are being added to it.
class Graph {
 public:
  /// Gives the elements of static values.
  using Evaluator = std::function<std::vector<Blob>(const std::vector<Value>&)>;

  Graph();
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  /// An empty graph for the same function: it has this one's sizes, origins, externals and evaluator.
  std::unique_ptr<Graph> sibling() const;

  Evaluator evaluate;
  /// The uses of operators that the application supplies.
  std::vector<std::shared_ptr<const fb::ExternalT>> externals;

  ShapeScope& scope() { return *scope_; }
  const ShapeScope& scope() const { return *scope_; }
  const Region& body() const { return body_; }
  /// For passes: takes the body away and starts an empty one.
  Region takeBody();

  /// Adds an op with one result, unless a simpler or an existing value is the same.
  Value add(Attributes attributes, std::vector<Value> operands, Type type);
  /// Adds an op as it is, unless it has no effect and an equal one is in reach.
  const Op& addOp(Attributes attributes, std::vector<Value> operands, std::vector<Type> types,
                  std::vector<Region> regions = {});
  /// Collects what `fill` adds into a region of its own; `fill` sets the region's results and sizes.
  /// The body of a loop gives the symbol that counts its turns.
  Region buildRegion(const std::function<void(Region&)>& fill, std::optional<Dim> turn = std::nullopt);
  /// The turns of the loops that are being built around this place, the outermost first.
  std::vector<Dim> enclosingTurns() const;
  bool inNestedRegion() const { return open_.size() > 1; }

  /// Makes sure of a condition: by proof, by the function's contract, or by a check at this place. One that cannot
  /// hold is a UserError. The current origin is put before the message.
  void require(Dim condition, const Message& failure);
  /// Throws the UserError for a node that is wrong whatever the inputs are.
  [[noreturn]] void fail(const Message& failure, ErrorKind kind = ErrorKind::InvalidModel) const;
  /// `text` with the current origin before it.
  Message located(const Message& text) const;

  const Origin* newOrigin(Origin origin) {
    origin.number = origins_->size();
    return &origins_->emplace_back(std::move(origin));
  }
  /// A changed copy of an origin, which keeps its place in the order of the model.
  const Origin* variantOf(Origin origin) { return &origins_->emplace_back(std::move(origin)); }
  /// Gives the op that makes `value` other origins.
  void relabel(Value value, std::vector<const Origin*> origins);
  /// The origins that added ops get.
  const std::vector<const Origin*>& origins() const { return current_; }
  void setOrigins(std::vector<const Origin*> origins) { current_ = std::move(origins); }

 private:
  struct OpenRegion {
    Region* region = nullptr;
    std::optional<Dim> turn;
    std::unordered_multimap<size_t, const Op*> byHash;
  };

  const Op* findEqual(const Op& op, size_t hash) const;
  bool isStatic(const Op& op) const;

  std::shared_ptr<ShapeScope> scope_ = std::make_shared<ShapeScope>();
  Region body_;
  std::vector<OpenRegion> open_;
  std::shared_ptr<std::deque<Origin>> origins_ = std::make_shared<std::deque<Origin>>();
  std::vector<const Origin*> current_;
  uint32_t nextId_ = 0;
};

inline Graph& Value::graph() const { return *op_->graph; }
inline Value Value::operand(int number) const { return op_->operands.at(number); }
/// The loop variables that run over a value.
inline Index axesOf(Value value) { return value.graph().scope().indices(value.shape()); }

template <typename Primitive>
const Primitive* Value::madeBy() const {
  return op_->as<Primitive>();
}

}  // namespace vmx::compiler

template <>
struct std::hash<vmx::compiler::Value> {
  size_t operator()(const vmx::compiler::Value& value) const { return value.hash(); }
};
