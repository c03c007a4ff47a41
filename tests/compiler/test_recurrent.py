"""RNN, GRU and LSTM."""

import numpy as np
import onnx.reference
import pytest

from support import Refusal, assert_matches_onnxruntime, assert_same, compile_model, floats, model_from_text

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
HIDDEN = 5


def layer(kind, attributes, inputs, directions=1, declared=""):
    width = GATES[kind] * HIDDEN
    shapes = {"w": (width, 3), "r": (width, HIDDEN), "b": (2 * width,), "p": (3 * HIDDEN,)}
    weights = {name: floats(directions, *shape) / 2 for name, shape in shapes.items() if name in inputs.split(", ")}
    outputs = ["y", "last", "memory"][: 3 if kind == "LSTM" else 2]
    text = f"""main (float[t, n, 3] x{declared}) => ({", ".join("float[] " + name for name in outputs)}) {{
      {", ".join(outputs)} = {kind} <hidden_size = {HIDDEN}, {attributes}> ({inputs})
    }}"""
    return model_from_text(text, weights=weights)


@pytest.mark.parametrize(
    ("kind", "attributes"),
    [
        ("RNN", 'direction = "reverse", activations = ["Softsign"], clip = 0.9'),
        ("GRU", 'linear_before_reset = 1, activations = ["HardSigmoid", "Softplus"], activation_alpha = [0.3], '
                "activation_beta = [0.4]"),
        ("GRU", 'direction = "reverse", clip = 0.7'),
        ("LSTM", "clip = 0.8, input_forget = 1"),
        ("LSTM", 'activations = ["Sigmoid", "LeakyRelu", "ScaledTanh"], activation_alpha = [0.1, 0.7], '
                 "activation_beta = [1.5]"),
    ],
)  # fmt: skip
def test_attributes(kind, attributes):
    assert_matches_onnxruntime(layer(kind, attributes, "x, w, r, b"), {"x": floats(1, 1, 3)}, {"x": floats(7, 4, 3)})


@pytest.mark.parametrize("kind", GATES)
def test_both_directions_with_lengths_and_initial_states(kind):
    inputs = "x, w, r, b, lengths, h" + (", h, p" if kind == "LSTM" else "")
    model = layer(kind, 'direction = "bidirectional"', inputs, 2, f", int32[n] lengths, float[2, n, {HIDDEN}] h")
    feeds = {"x": floats(6, 4, 3), "lengths": np.int32([6, 1, 4, 0]), "h": floats(2, 4, HIDDEN)}
    compiled = assert_matches_onnxruntime(model, feeds)
    with pytest.raises(Refusal, match="a sequence's length is 7, but must be 0 to 6"):
        compiled.run(feeds | {"lengths": np.int32([6, 7, 4, 0])})


def test_batch_first_and_empty_inputs():
    model = layer("GRU", "layout = 1", "x, w, r")
    compiled = compile_model(model)
    feeds = {"x": floats(2, 6, 3)}
    assert_same(compiled.run(feeds), onnx.reference.ReferenceEvaluator(model).run(None, feeds))
    assert_same(compiled.run({"x": floats(2, 0, 3)}), [floats(2, 0, 1, HIDDEN), np.zeros((2, 1, HIDDEN), np.float32)])
    assert_same(compiled.run({"x": floats(0, 4, 3)}), [floats(0, 4, 1, HIDDEN), floats(0, 1, HIDDEN)])
