#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/ir/arithmetic.h"
#include "compiler/ir/constants.h"
#include "compiler/ir/views.h"

namespace onnx {
class AttributeProto;
class NodeProto;
class OpSchema;
}  // namespace onnx

namespace vmx::compiler {

class Importer;

/// An ONNX node, as an operator's lowering sees it. Its schema has checked the counts and dtypes of its inputs and the
/// kinds of its attributes; shapes and values are the lowering's to check. Failures are UserErrors that name the node.
class Node {
 public:
  Node(Importer& importer, const onnx::NodeProto& proto, const onnx::OpSchema* schema, int opset,
       std::vector<Value> inputs, std::vector<bool> holdStrings = {})
      : importer_(importer),
        proto_(proto),
        schema_(schema),
        opset_(opset),
        inputs_(std::move(inputs)),
        holdStrings_(std::move(holdStrings)) {}

  /// The same attributes and outputs.
  Node with(std::vector<Value> inputs, int opset) const {
    return {importer_, proto_, schema_, opset, std::move(inputs)};
  }

  Graph& graph() const;
  int opset() const { return opset_; }

  /// An omitted one is empty.
  const std::vector<Value>& inputs() const { return inputs_; }
  bool hasInput(size_t number) const { return number < inputs_.size() && inputs_[number]; }
  Value input(size_t number) const;
  /// Empty if it is omitted.
  Value optionalInput(size_t number) const { return hasInput(number) ? inputs_[number] : Value(); }
  /// Whether an input's elements are the codes of strings.
  bool holdsStrings(size_t number) const { return number < holdStrings_.size() && holdStrings_[number]; }
  /// Fails unless it has at least this rank.
  Value input(size_t number, int leastRank) const;
  /// With rank 0; any tensor of one element is taken.
  Value scalarInput(size_t number) const;
  int outputCount() const;
  bool hasOutput(int number) const;

  // An attribute that is left out has its schema's default.
  bool has(std::string_view name) const { return find(name) != nullptr; }
  int64_t integer(std::string_view name) const;
  int64_t integer(std::string_view name, int64_t otherwise) const { return has(name) ? integer(name) : otherwise; }
  bool flag(std::string_view name) const { return integer(name, 0) != 0; }
  double real(std::string_view name) const;
  std::string text(std::string_view name) const;
  DType dtype(std::string_view name) const;
  Value tensor(std::string_view name) const;
  // These are empty if there is none.
  std::vector<int64_t> integers(std::string_view name) const;
  std::vector<float> reals(std::string_view name) const;
  std::vector<std::string> texts(std::string_view name) const;
  /// Whether the attribute is a string, a list of them or a tensor of them.
  bool hasStrings(std::string_view name) const;
  /// The tensor of their codes.
  Value strings(std::string_view name) const;
  int64_t codeOf(const std::string& text) const;

  /// The elements of a tensor that is known while compiling, which must have the dtype of T.
  template <typename T>
  std::vector<T> contentsOf(Value tensor) const {
    const Blob data = dataOf(tensor);
    std::vector<T> all(tensor.count().constant());
    for (size_t i = 0; i < all.size(); ++i) all[i] = data.element<T>(i);
    return all;
  }

  /// The elements of a small integer tensor as expressions. Those that depend on data are read at run time.
  std::vector<Dim> elements(Value tensor) const;
  /// A list that is an attribute in old opsets and an input in new ones; none if it is left out.
  std::optional<std::vector<Dim>> list(std::string_view attribute, size_t input) const;
  /// `value`, which is required not to be negative. `what` names it in the message.
  Dim asSize(Dim value, std::string_view what) const;
  Shape asShape(const std::vector<Dim>& values) const;
  /// The value of a number that is known to be from 0 to below `end`, which is at most 64. If that depends on the run,
  /// the lowering is left by an exception and started again for each value, under a branch.
  int decide(Dim number, int end) const;
  /// From 0 on, for an axis that may count from the back, and is required to exist.
  Dim positionOf(Dim axis, int rank) const;
  /// That position, decided.
  int axis(Dim axis, int rank) const;
  /// Fails if one is given twice.
  std::vector<int> axes(const std::vector<Dim>& axes, int rank) const;
  /// Those of the attribute `axes`, or all if it names none.
  std::vector<int> axesOrAll(int rank) const;

  /// Whether a Reshape here must give a computed 0 or -1 its meaning, even if that makes the sizes harder to follow.
  bool reshapesExactly() const;
  /// Whether a matmul, a convolution or a subgraph may come after the node.
  bool leadsToHeavyWork() const;

  void require(Dim condition, const Message& failure) const { graph().require(condition, failure); }
  [[noreturn]] void fail(const Message& failure) const { graph().fail(failure); }
  [[noreturn]] void refuse(const Message& what) const {
    graph().fail({"{} is not supported", what}, ErrorKind::Unsupported);
  }

 protected:
  Importer& importer() const { return importer_; }
  const onnx::AttributeProto& get(std::string_view name) const;

 private:
  const onnx::AttributeProto* find(std::string_view name) const;
  Blob dataOf(Value tensor) const;

  Importer& importer_;
  const onnx::NodeProto& proto_;
  const onnx::OpSchema* schema_;
  int opset_;
  std::vector<Value> inputs_;
  std::vector<bool> holdStrings_;
};

}  // namespace vmx::compiler
