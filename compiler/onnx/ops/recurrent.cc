// RNN, GRU and LSTM. The inputs of all steps are projected in one matmul, and a loop does the rest.

#include <algorithm>

#include "compiler/ir/control.h"
#include "compiler/onnx/model/runtime_schemas.h"
#include "compiler/onnx/operators.h"
#include "compiler/onnx/ops/floats.h"
#include "compiler/onnx/ops/named_activations.h"
#include "compiler/onnx/ops/quantization.h"

namespace vmx::compiler {
namespace {

using Activation = std::function<Value(Value)>;

/// Those of all directions. Each takes the next alpha and beta only if it has a use for them.
std::vector<Activation> activationsOf(const Node& node, const std::vector<std::string>& defaults, int directions) {
  std::vector<std::string> names = node.texts("activations");
  for (int d = names.empty() ? 0 : directions; d < directions; ++d) {
    names.insert(names.end(), defaults.begin(), defaults.end());
  }
  if (names.size() < defaults.size() * directions) {
    node.fail({"it has {} activations, but needs {}", names.size(), defaults.size() * directions});
  }
  std::vector<float> alphas = node.reals("activation_alpha");
  std::vector<float> betas = node.reals("activation_beta");
  auto next = [](std::vector<float>& given, std::optional<double> otherwise) {
    if (!otherwise || given.empty()) return otherwise.value_or(0);
    const double value = given.front();
    given.erase(given.begin());
    return value;
  };
  std::vector<Activation> all;
  for (const std::string& name : names) {
    const NamedActivation* kind = &activationNamed(node, name);
    all.emplace_back([kind, alpha = next(alphas, kind->alpha), beta = next(betas, kind->beta)](Value x) {
      return kind->apply(x, alpha, beta);
    });
  }
  return all;
}

/// One direction of a layer.
struct Cell {
  const Node& node;
  Dim hidden;
  Value weights;    // [hidden, gates * hidden]
  Encoding codes;   // in their place, if the layer is quantised
  Value bias;       // of the matmul by `weights`, if it could not be added to the inputs' projection
  Value peepholes;  // may be empty
  std::span<const Activation> activations;

  /// The columns of `count` gates.
  Value part(Value x, int gate, int count = 1) const { return slice(x, x.rank() - 1, hidden * gate, hidden * count); }

  Value activate(int number, Value x) const {
    return activations[number](node.has("clip") ? min(max(x, -node.real("clip")), node.real("clip")) : x);
  }
};

/// The hidden state comes first.
using State = std::vector<Value>;

State rnnStep(const Cell& cell, Value input, const State& state) {
  return {cell.activate(0, input + matmul(state[0], cell.weights))};
}

State gruStep(const Cell& cell, Value input, const State& state) {
  const Value hidden = state[0];
  const bool resetsLast = cell.node.flag("linear_before_reset");
  const Value product = matmul(hidden, cell.part(cell.weights, 0, resetsLast ? 3 : 2));
  const Value update = cell.activate(0, cell.part(input, 0) + cell.part(product, 0));
  const Value reset = cell.activate(0, cell.part(input, 1) + cell.part(product, 1));
  Value recalled = resetsLast ? cell.part(product, 2) : matmul(reset * hidden, cell.part(cell.weights, 2));
  if (cell.bias) recalled = recalled + cell.part(cell.bias, 2);
  const Value candidate = cell.activate(1, cell.part(input, 2) + (resetsLast ? reset * recalled : recalled));
  return {(1 - update) * candidate + update * hidden};
}

State lstmStep(const Cell& cell, Value input, const State& state) {
  const Value sums =
      input + (cell.weights ? matmul(state[0], cell.weights) : dynamicProduct(cell.node, state[0], cell.codes));
  auto gate = [&](int number, Value memory) {
    const Value sum = cell.part(sums, number);
    return cell.activate(0, cell.peepholes ? sum + cell.part(cell.peepholes, number) * memory : sum);
  };
  const Value admit = gate(0, state[1]);
  const Value keep = cell.node.flag("input_forget") ? 1 - admit : gate(2, state[1]);
  const Value memory = keep * state[1] + admit * cell.activate(1, cell.part(sums, 3));
  return {gate(1, memory) * cell.activations[2](memory), memory};
}

struct CellKind {
  int gates = 1;
  int states = 1;
  std::vector<std::string> activations;
  State (*step)(const Cell& cell, Value input, const State& state) = nullptr;
  /// Its weights are codes, transposed, and each matmul rounds its other operand to bytes.
  bool isQuantized = false;
};

class Layer {
 public:
  Layer(const Node& node, const CellKind& kind)
      : node_(node),
        kind_(kind),
        direction_(node.text("direction")),
        directions_(direction_ == "bidirectional" ? 2 : 1),
        activations_(activationsOf(node, kind.activations, directions_)) {
    if (directions_ == 1 && direction_ != "forward" && direction_ != "reverse") {
      node.fail({"there is no direction '{}'", direction_});
    }
    if (node.input(0).rank() != 3) node.fail({"'X' has shape {}, but needs rank 3", node.input(0).shape()});
    x_ = fromLayout(widened(node.input(0)));
    hidden_ = node.has("hidden_size") ? node.asSize(node.integer("hidden_size"), "'hidden_size'")
                                      : node.input(2, 3).size(kind.isQuantized ? 1 : 2);
    if (!node.hasInput(4)) return;
    const Value lengths = cast(conform(node.input(4), {x_.size(1)}, "'sequence_lens'"), DType::I64);
    const Value steps = fromSize(node.graph(), x_.size(0));
    lengths_ = unsqueeze(checked(lengths, (lengths >= 0) & (lengths <= steps),
                                 "a sequence's length is {}, but must be 0 to {}", {lengths, steps}),
                         {1});
  }

  Results run() const {
    std::vector<std::vector<Value>> parts(1 + kind_.states);
    for (int d = 0; d < directions_; ++d) {
      const LoopResult result = runDirection(d);
      if (node_.hasOutput(0)) parts[0].push_back(unsqueeze(result.stacks[0], {1}));
      for (int k = 0; k < kind_.states; ++k) {
        const Value last = result.state.values[k];
        parts[1 + k].push_back(unsqueeze(lengths_ ? where(lengths_ > 0, last, 0) : last, {0}));
      }
    }
    std::vector<Value> outputs;
    for (const std::vector<Value>& part : parts) {
      const int axis = outputs.empty() ? 1 : 0;
      Value joined = part.empty() ? Value() : cast(concat(part, axis), node_.input(0).dtype());
      if (joined && node_.flag("layout")) joined = moveAxis(joined, axis + 1, 0);
      outputs.push_back(joined);
    }
    return outputs;
  }

 private:
  Value fromLayout(Value x) const { return node_.flag("layout") ? moveAxis(x, 0, 1) : x; }

  /// One direction's share of an input; empty if that is omitted.
  Value shareOf(size_t input, std::string_view name, int direction, const Shape& shape) const {
    if (!node_.hasInput(input)) return {};
    return pick(conform(widened(node_.input(input)), join(Shape{directions_}, shape), name), 0, direction);
  }

  /// The same for quantised weights, whose scales and zero points are the inputs from `scales` on.
  Encoding codesOf(size_t input, size_t scales, int direction, const Shape& shape) const {
    auto share = [&](size_t number) {
      const Value all = node_.input(number, 1);
      return pick(conform(all, replaced(all.shape(), 0, directions_), fmt::format("its input {}", number)), 0,
                  direction);
    };
    return {conform(share(input), shape, fmt::format("its input {}", input)), share(scales + 1), share(scales)};
  }

  Value firstState(int number, int direction) const {
    const Shape shape = {x_.size(1), hidden_};
    if (!node_.hasInput(5 + number)) return full(node_.graph(), {x_.dtype(), shape}, 0);
    const Value given = fromLayout(widened(node_.input(5 + number, 3)));
    return pick(conform(given, join(Shape{directions_}, shape), "an initial state"), 0, direction);
  }

  LoopResult runDirection(int d) const {
    const Dim width = hidden_ * kind_.gates;
    Cell cell = {.node = node_,
                 .hidden = hidden_,
                 .peepholes = shareOf(7, "'P'", d, {hidden_ * 3}),
                 .activations = std::span(activations_).subspan(d * kind_.activations.size())};
    Value projected;
    if (kind_.isQuantized) {
      cell.codes = codesOf(2, 10, d, {hidden_, width});
      projected = dynamicProduct(node_, x_, codesOf(1, 8, d, {x_.size(2), width}));
    } else {
      cell.weights = swapLastAxes(shareOf(2, "'R'", d, {width, hidden_}));
      projected = matmul(x_, swapLastAxes(shareOf(1, "'W'", d, {width, x_.size(2)})));
    }
    if (const Value biases = shareOf(3, "'B'", d, {width * 2})) {
      Value second = slice(biases, 0, width, width);
      if (node_.flag("linear_before_reset")) {
        cell.bias = second;
        second = where(iota(node_.graph(), {width}, 0) < fromSize(node_.graph(), hidden_ * 2), second, 0);
      }
      projected = projected + (slice(biases, 0, 0, width) + second);
    }

    Bundle first;
    for (int k = 0; k < kind_.states; ++k) first.values.push_back(firstState(k, d));
    const bool isBackward = d == 1 || direction_ == "reverse";
    const Dim steps = x_.size(0);
    LoopResult result = loop(node_.graph(), steps, 1, first, [&](Dim turn, const Bundle& state) {
      const Dim step = isBackward ? steps - 1 - turn : turn;
      State next = kind_.step(cell, pick(projected, 0, step), state.values);
      Value row = next[0];
      if (lengths_) {
        const Value isInside = fromSize(node_.graph(), step) < lengths_;
        row = where(isInside, row, 0);
        for (int k = 0; k < kind_.states; ++k) next[k] = where(isInside, next[k], state.values[k]);
      }
      return Turn{{next}, node_.hasOutput(0) ? State{row} : State()};
    });
    for (Value& stack : result.stacks) stack = isBackward ? slice(stack, 0, steps - 1, steps, -1) : stack;
    return result;
  }

  const Node& node_;
  const CellKind& kind_;
  std::string direction_;
  int directions_;
  std::vector<Activation> activations_;
  Value x_;  // [steps, batch, features]
  Dim hidden_;
  Value lengths_;  // [batch, 1], or empty
};

Operator recurrent(std::string_view name, CellKind kind) {
  const std::string_view domain = kind.isQuantized ? kMicrosoftDomain : "";
  return {name, [kind = std::move(kind)](const Node& node) { return Layer(node, kind).run(); }, domain};
}

}  // namespace

std::vector<Operator> recurrentOperators() {
  return {
      recurrent(
          "DynamicQuantizeLSTM",
          {.gates = 4, .states = 2, .activations = {"Sigmoid", "Tanh", "Tanh"}, .step = lstmStep, .isQuantized = true}),
      recurrent("GRU", {.gates = 3, .activations = {"Sigmoid", "Tanh"}, .step = gruStep}),
      recurrent("LSTM", {.gates = 4, .states = 2, .activations = {"Sigmoid", "Tanh", "Tanh"}, .step = lstmStep}),
      recurrent("RNN", {.activations = {"Tanh"}, .step = rnnStep}),
  };
}

}  // namespace vmx::compiler
