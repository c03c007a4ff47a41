#include "compiler/onnx/values/value_flow.h"

#include <bit>

#include "compiler/ir/constants.h"
#include "compiler/ir/control.h"
#include "compiler/ir/failure.h"
#include "compiler/ir/scoped_origins.h"

namespace vmx::compiler {
namespace {

using Forms = std::vector<Form>;

Forms formsOf(const OnnxValues& onnxValues) {
  Forms forms;
  for (const OnnxValue& onnxValue : onnxValues) forms.push_back(onnxValue.form);
  return forms;
}

Forms widened(const Graph& graph, Forms forms, const OnnxValues& onnxValues) {
  if (forms.size() != onnxValues.size())
    graph.fail({"it has {} values in the place of {}", onnxValues.size(), forms.size()});
  for (size_t i = 0; i < forms.size(); ++i) forms[i] = commonForm(graph, forms[i], onnxValues[i].form);
  return forms;
}

Bundle bundle(Graph& graph, const OnnxValues& onnxValues, const Forms& forms) {
  Bundle all;
  for (size_t i = 0; i < onnxValues.size(); ++i) {
    const OnnxValue& onnxValue = onnxValues[i];
    if (!onnxValue) continue;
    all.sizes.insert(all.sizes.end(), {onnxValue.rank, onnxValue.isPresent});
    if (onnxValue.form.isSequence) {
      const OnnxValue sequence = packed(graph, onnxValue);
      all.values.insert(all.values.end(), {sequence.data, sequence.table});
    } else {
      all.values.push_back(
          withRank(onnxValue.data ? onnxValue.data : scalar(graph, onnxValue.form.dtype, 0), forms[i].largestRank()));
    }
  }
  return all;
}

OnnxValues unbundle(const Bundle& all, const Forms& forms) {
  OnnxValues onnxValues;
  auto value = all.values.begin();
  auto size = all.sizes.begin();
  for (const Form& form : forms) {
    OnnxValue& onnxValue = onnxValues.emplace_back();
    onnxValue.form = form;
    if (!onnxValue) continue;
    onnxValue.rank = *size++;
    onnxValue.isPresent = isLess(0, *size++);
    onnxValue.data = *value++;
    if (form.isSequence) {
      onnxValue.table = *value++;
    } else if (std::has_single_bit(form.ranks)) {
      onnxValue.rank = form.largestRank();
    }
  }
  return onnxValues;
}

/// Leaves a loop's body that has turned out to change the forms of its state.
struct FormsChanged : std::exception {};

}  // namespace

void failWhenReached(Graph& graph, Dim isReached, const UserError& error) {
  if (error.kind() != ErrorKind::InvalidModel || simplify(isReached) == 1) throw UserError(error);
  const ScopedOrigins none(graph, {});  // the message names its node already
  const auto* failure = dynamic_cast<const Failure*>(&error);
  graph.require(isNot(isReached), failure != nullptr ? failure->message() : Message("{}", error.what()));
}

OnnxValues branch(Graph& graph, Dim condition, const Branch& first, const Branch& second) {
  condition = simplify(condition);
  if (condition.isConstant()) return condition == 1 ? first() : second();

  const std::array<const Branch*, 2> branches = {&first, &second};
  std::array<Region, 2> regions;
  std::array<OnnxValues, 2> results;
  for (const int side : {0, 1}) {
    try {
      regions[side] = graph.buildRegion([&](Region&) { results[side] = (*branches[side])(); });
    } catch (const UserError& error) {
      failWhenReached(graph, side == 0 ? condition : isNot(condition), error);
      return (*branches[1 - side])();
    }
  }

  const Forms forms = widened(graph, formsOf(results[0]), results[1]);
  for (const int side : {0, 1}) {
    regions[side] = graph.buildRegion([&](Region& reopened) {
      reopened = std::move(regions[side]);
      Bundle all = bundle(graph, results[side], forms);
      reopened.results = std::move(all.values);
      reopened.sizes = std::move(all.sizes);
    });
  }
  return unbundle(joinBranches(graph, condition, std::move(regions[0]), std::move(regions[1])), forms);
}

ItemTurn loopOverItems(Graph& graph, std::optional<Dim> limit, Dim starts, const OnnxValues& first,
                       const std::function<ItemTurn(Dim turn, const OnnxValues& state)>& body) {
  Forms forms = formsOf(first);
  const LoopBody bundledBody = [&](Dim turn, const Bundle& state) {
    const ItemTurn next = body(turn, unbundle(state, forms));
    if (Forms wider = widened(graph, forms, next.state); wider != forms) {
      forms = std::move(wider);
      throw FormsChanged();
    }
    return Turn{bundle(graph, next.state, forms), next.rows, next.goesOn};
  };
  while (true) {
    try {
      const LoopResult result = loop(graph, limit, starts, bundle(graph, first, forms), bundledBody);
      return {unbundle(result.state, forms), result.stacks};
    } catch (const FormsChanged&) {
      continue;  // forms only grow, so this ends
    }
  }
}

}  // namespace vmx::compiler
