#include "compiler/onnx/node.h"

#include <onnx/defs/schema.h>

#include "compiler/ir/arithmetic.h"
#include "compiler/ir/symbolic.h"
#include "compiler/onnx/importer.h"
#include "compiler/onnx/model/sparse.h"
#include "compiler/onnx/model/tensors.h"
#include "compiler/shape/proof.h"

namespace vmx::compiler {
namespace {

NumberSet numbersBelow(int end) { return end < 64 ? only(end) - 1 : ~NumberSet{0}; }

/// Whether the operator does the same for its axes in any order, so that fewer variants serve.
bool takesAxesAsSet(const std::string& type) { return type.starts_with("Reduce") || type == "Squeeze"; }

}  // namespace

Graph& Node::graph() const { return importer_.graph(); }

Value Node::input(size_t number) const {
  if (!hasInput(number)) fail({"its input {} is missing", number});
  return inputs_[number];
}

Value Node::input(size_t number, int leastRank) const {
  const Value value = input(number);
  if (value.rank() < leastRank)
    fail({"its input {} has shape {}, but needs rank {} or more", number, value.shape(), leastRank});
  return value;
}

Value Node::scalarInput(size_t number) const {
  const Value value = input(number);
  const Shape ones(value.rank(), 1);
  return reshape(conform(value, ones, fmt::format("its input {}, a scalar,", number)), {});
}

int Node::outputCount() const { return proto_.output_size(); }
bool Node::hasOutput(int number) const { return number < outputCount() && !proto_.output(number).empty(); }

const onnx::AttributeProto* Node::find(std::string_view name) const {
  for (const onnx::AttributeProto& attribute : proto_.attribute()) {
    if (attribute.name() == name) return &attribute;
  }
  if (schema_ == nullptr) return nullptr;
  const auto declared = schema_->attributes().find(std::string(name));
  if (declared == schema_->attributes().end() || !declared->second.default_value.has_type()) return nullptr;
  return &declared->second.default_value;
}

const onnx::AttributeProto& Node::get(std::string_view name) const {
  const onnx::AttributeProto* attribute = find(name);
  if (attribute == nullptr) fail({"it lacks the attribute '{}'", name});
  return *attribute;
}

int64_t Node::integer(std::string_view name) const { return get(name).i(); }
double Node::real(std::string_view name) const { return get(name).f(); }
std::string Node::text(std::string_view name) const { return get(name).s(); }

Value Node::tensor(std::string_view name) const {
  const onnx::AttributeProto& attribute = get(name);
  return attribute.has_sparse_tensor() ? importSparseTensor(graph(), importer_.file(), attribute.sparse_tensor())
                                       : importTensor(graph(), importer_.file(), attribute.t());
}

DType Node::dtype(std::string_view name) const {
  return importDType(integer(name), graph().located({"its attribute '{}'", name}).toString());
}

std::vector<int64_t> Node::integers(std::string_view name) const {
  if (!has(name)) return {};
  return {get(name).ints().begin(), get(name).ints().end()};
}

std::vector<float> Node::reals(std::string_view name) const {
  if (!has(name)) return {};
  return {get(name).floats().begin(), get(name).floats().end()};
}

std::vector<std::string> Node::texts(std::string_view name) const {
  if (!has(name)) return {};
  return {get(name).strings().begin(), get(name).strings().end()};
}

bool Node::hasStrings(std::string_view name) const {
  if (!has(name)) return false;
  const onnx::AttributeProto& attribute = get(name);
  return attribute.type() == onnx::AttributeProto::STRING || attribute.type() == onnx::AttributeProto::STRINGS ||
         attribute.t().data_type() == onnx::TensorProto::STRING;
}

Value Node::strings(std::string_view name) const {
  const onnx::AttributeProto& attribute = get(name);
  if (attribute.has_t()) return importStrings(graph(), importer_.strings(), attribute.t());
  if (attribute.type() == onnx::AttributeProto::STRING) return fromSize(graph(), codeOf(attribute.s()));
  std::vector<int64_t> codes;
  for (const std::string& text : attribute.strings()) codes.push_back(codeOf(text));
  return vectorOf(graph(), DType::I64, std::move(codes));
}

int64_t Node::codeOf(const std::string& text) const { return importer_.strings().codeOf(text); }
bool Node::reshapesExactly() const { return importer_.options().exactReshape; }
bool Node::leadsToHeavyWork() const { return importer_.leadsToHeavyWork(proto_); }

Blob Node::dataOf(Value tensor) const {
  const auto* known = tensor.madeBy<op::Constant>();
  return known != nullptr ? known->data : graph().evaluate({tensor})[0];
}

std::vector<Dim> Node::elements(Value tensor) const {
  constexpr int64_t kLongestList = 1 << 16;
  if (auto known = elementsAsSizes(tensor)) return *known;
  const Dim count = tensor.count();
  if (!count.isConstant()) {
    // A list of any length is taken to be short enough for a shape, or for two numbers on each axis of the first input.
    constexpr int kUsualRank = 8;
    int64_t longest = intervalOf(count).max;
    if (longest > kMaxRank) longest = std::clamp(hasInput(0) ? 2 * input(0).rank() : 0, kUsualRank, kMaxRank);
    require(isAtMost(count, longest),
            {"a list has {} numbers, but at most {} are supported unless its length is fixed", count, longest});
    const int length = decide(count, static_cast<int>(longest) + 1);
    return elements(slice(reshape(tensor, {count}), 0, 0, length));
  }
  if (count == 0) return {};
  if (count.constant() > kLongestList) refuse({"a list of {} numbers", count});

  const Value wide = cast(tensor, DType::I64);
  if (wide.op().isStatic) {
    const std::vector<int64_t> values = contentsOf<int64_t>(wide);
    return {values.begin(), values.end()};
  }
  return importer_.read(wide, tensor.dtype() == DType::Bool ? rangeOf(DType::Bool) : Interval());
}

std::optional<std::vector<Dim>> Node::list(std::string_view attribute, size_t input) const {
  if (hasInput(input)) return elements(inputs_[input]);
  if (!has(attribute)) return std::nullopt;
  return std::vector<Dim>(get(attribute).ints().begin(), get(attribute).ints().end());
}

Dim Node::asSize(Dim value, std::string_view what) const {
  require(isAtMost(0, value), {"{} is {}, but may not be negative", what, value});
  return max(simplify(value), 0);
}

Shape Node::asShape(const std::vector<Dim>& values) const {
  Shape shape;
  for (const Dim value : values) shape.push_back(asSize(value, "a size"));
  return shape;
}

int Node::decide(Dim number, int end) const {
  const Interval range = intervalOf(simplify(number));
  const auto bounded = [&](int64_t value) { return static_cast<int>(std::clamp<int64_t>(value, 0, end - 1)); };
  return importer_.variants().decide(number, numbersBelow(bounded(range.max) + 1) & ~numbersBelow(bounded(range.min)));
}

Dim Node::positionOf(Dim axis, int rank) const {
  const Message failure("the axis {} is out of range for rank {}", axis, rank);
  if (rank == 0) fail(failure);
  if (rank > kMaxRank) refuse({"a tensor of rank {}", rank});
  require(isWithin(axis, -rank, rank), failure);
  return axis + isLess(axis, 0) * rank;
}

int Node::axis(Dim axis, int rank) const { return decide(positionOf(axis, rank), rank); }

std::vector<int> Node::axes(const std::vector<Dim>& axes, int rank) const {
  const Message repeats("the axes {} name one twice", axes);
  std::vector<Dim> positions;
  for (const Dim given : axes) positions.push_back(positionOf(given, rank));
  for (size_t i = 0; i < positions.size(); ++i) {
    for (size_t k = 0; k < i; ++k) require(isNot(isEqual(positions[i], positions[k])), repeats);
  }
  if (std::ssize(axes) > rank) fail(repeats);

  std::vector<int> result;
  if (!isStatic(positions) && takesAxesAsSet(proto_.op_type())) {
    for (int axis = 0; result.size() < positions.size(); ++axis) {
      Dim isNamed = 0;
      for (const Dim position : positions) isNamed = either(isNamed, isEqual(position, axis));
      const bool isNeeded = std::ssize(positions) - std::ssize(result) == rank - axis;
      if (isNeeded || decide(isNamed, 2) == 1) result.push_back(axis);
    }
    return result;
  }
  NumberSet free = numbersBelow(rank);
  for (const Dim position : positions) {
    result.push_back(importer_.variants().decide(position, free));
    if ((free & only(result.back())) == 0) fail(repeats);
    free &= ~only(result.back());
  }
  return result;
}

std::vector<int> Node::axesOrAll(int rank) const {
  const std::vector<int64_t> listed = integers("axes");
  return listed.empty() ? axesFrom(0, rank) : axes(Shape(listed.begin(), listed.end()), rank);
}

}  // namespace vmx::compiler
