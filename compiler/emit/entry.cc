#include "compiler/emit/entry.h"

#include <algorithm>
#include <unordered_set>

#include "compiler/ir/rewrite.h"
#include "compiler/options.h"
#include "compiler/shape/proof.h"

namespace vmx::compiler {
namespace {

/// The shortest table of fixed length that `value` indexes, or 0.
int64_t indexLimitOf(Value value, const Users& users, int depth = 0) {
  constexpr int kDeepestSearch = 6;
  int64_t limit = 0;
  auto note = [&](int64_t other) { limit = limit == 0 || (other != 0 && other < limit) ? other : limit; };
  for (const Op* user : users.of(value)) {
    if (const auto* gather = user->as<op::Gather>()) {
      for (size_t k = 0; k < gather->axes.size(); ++k) {
        const Dim size = user->operands[0].size(gather->axes[k]);
        if (user->operands[k + 1] == value && size.isConstant()) note(size.constant());
      }
    } else if (depth < kDeepestSearch && user->is<op::Map, op::Assert, op::Reshape, op::Reindex>() &&
               isInteger(user->result().dtype())) {
      note(indexLimitOf(user->result(), users, depth + 1));
    }
  }
  return limit;
}

std::unique_ptr<fb::DimensionT> describeSize(Dim size, std::string name) {
  auto dimension = std::make_unique<fb::DimensionT>();
  size = simplify(size);
  const Interval range = intervalOf(size);
  dimension->size = size.isConstant() ? size.constant() : -1;
  dimension->name = std::move(name);
  dimension->min = std::max<int64_t>(range.min, 0);
  dimension->max = range.max < kMaxElements ? range.max : -1;
  return dimension;
}

void widen(fb::DimensionT& dimension, const fb::DimensionT& other) {
  if (dimension.size != other.size) dimension.size = -1;
  if (dimension.name != other.name) dimension.name.clear();
  dimension.min = std::min(dimension.min, other.min);
  dimension.max = std::min(dimension.max, other.max) < 0 ? -1 : std::max(dimension.max, other.max);
}

void describeMeaning(const Signature::Meaning& meaning, fb::TensorT& tensor) {
  tensor.holds_strings = meaning.holdsStrings;
  tensor.holds_keys = meaning.holdsKeys;
  tensor.declares_shape = meaning.declared.has_value();
  if (!meaning.declared) return;
  for (const auto& [size, name] : *meaning.declared) {
    fb::DimensionT& dimension = *tensor.declared_dims.emplace_back(std::make_unique<fb::DimensionT>());
    dimension.size = size;
    dimension.name = name;
  }
}

std::unique_ptr<fb::TensorT> describeInput(const Signature::Input& input) {
  auto tensor = std::make_unique<fb::TensorT>();
  tensor->name = input.name;
  tensor->dtype = static_cast<uint8_t>(input.dtype);
  describeMeaning(input.meaning, *tensor);
  tensor->dynamic_rank = input.hasNoRank;
  for (size_t axis = 0; axis < input.shape.size(); ++axis) {
    tensor->dims.push_back(describeSize(input.shape[axis], input.dimNames[axis]));
  }
  return tensor;
}

void describeInputs(const Signature& signature, const Graph& graph, fb::FunctionT& function) {
  std::ranges::transform(signature.inputs, std::back_inserter(function.inputs), describeInput);
  std::ranges::transform(signature.initializers, std::back_inserter(function.initializers), describeInput);
  const Users users(graph);
  for (const auto& op : graph.body().ops) {
    if (const auto* parameter = op->as<op::Parameter>(); parameter != nullptr && isInteger(op->result().dtype())) {
      function.inputs[parameter->number]->index_limit = indexLimitOf(op->result(), users);
    }
  }
}

void describeOutputs(const Signature& signature, const Graph& graph, fb::FunctionT& function) {
  function.outputs.resize(signature.outputs.size());
  auto describe = [&](int number, const Type& type, Dim rank) {
    auto tensor = std::make_unique<fb::TensorT>();
    tensor->name = signature.outputs[number].name;
    describeMeaning(signature.outputs[number].meaning, *tensor);
    tensor->dtype = static_cast<uint8_t>(type.dtype);
    tensor->dynamic_rank = !rank.isConstant();
    for (const Dim size : type.shape) {
      tensor->dims.push_back(describeSize(size, size.isConstant() ? "" : toString(size)));
    }
    const std::unique_ptr<fb::TensorT> fromOtherBranch = std::move(function.outputs[number]);
    for (size_t axis = 0; fromOtherBranch != nullptr && axis < tensor->dims.size(); ++axis) {
      widen(*tensor->dims[axis], *fromOtherBranch->dims[axis]);
    }
    function.outputs[number] = std::move(tensor);
  };
  forEachOp(graph.body(), [&](const Op& op) {
    if (const auto* output = op.as<op::Output>()) describe(output->number, op.operands[0].type(), output->rank);
    if (const auto* extend = op.as<op::Extend>()) {
      for (const Value cache : op.results()) {
        describe(extend->outputs[cache.number()],
                 {cache.dtype(), replaced(cache.shape(), extend->axis, extend->length - extend->dropped)},
                 cache.rank());
      }
    }
  });
}

}  // namespace

void emitEntry(const Signature& signature, const ShapeScope& scope, Assembler& assembler, SizeEmitter& sizes,
               Module& module) {
  std::unordered_set<Dim> bound;
  for (uint32_t number = 0; number < signature.inputs.size(); ++number) {
    const Signature::Input& input = signature.inputs[number];
    for (uint32_t axis = 0; axis < input.shape.size(); ++axis) {
      const Dim size = input.shape[axis];
      if (!size.isConstant() && bound.insert(size).second) {
        assembler.emit(Opcode::Size, {sizes.bind(size), number, axis});
        continue;
      }
      std::vector<std::string> parts = {fmt::format("input '{}' axis {} is ", input.name, axis), ", but must be ", ""};
      if (!size.isConstant()) {
        const Symbol& symbol = scope.symbols()[size.node()->number];
        parts[1] = fmt::format(", but '{}' is ", symbol.name);
        parts[2] = fmt::format(" (from {}){}", symbol.origin, kIgnoreDimNamesHint);
      }
      assembler.emit(Opcode::Match, {number, axis, sizes(size), module.addMessage(parts)});
    }
  }
  for (const Fact& fact : scope.facts()) {
    assembler.emit(Opcode::Check,
                   {sizes(fact.condition), module.addMessage(fact.failure.parts), sizes(fact.failure.values)});
  }
}

void describeFunction(const Signature& signature, const Graph& graph, fb::FunctionT& function) {
  function.name = signature.name;
  function.strings = signature.strings;
  describeInputs(signature, graph, function);
  describeOutputs(signature, graph, function);
  std::unordered_set<int> bound;
  forEachOp(graph.body(), [&](const Op& op) {
    for (const Dim symbol : boundSymbols(op.attributes)) bound.insert(symbol.node()->number);
  });
  for (int number = 0; number < std::ssize(graph.scope().symbols()); ++number) {
    const Symbol& symbol = graph.scope().symbols()[number];
    if (!symbol.isInput && !bound.contains(number)) continue;
    fb::SymbolT& entry = *function.symbols.emplace_back(std::make_unique<fb::SymbolT>());
    entry.name = symbol.name;
    entry.origin = symbol.origin;
    if (symbol.equals) entry.expression = toString(simplify(*symbol.equals));
  }
  for (const Fact& fact : graph.scope().facts()) function.contract.push_back(toString(fact.condition));
}

}  // namespace vmx::compiler
