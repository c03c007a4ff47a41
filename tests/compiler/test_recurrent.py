"""RNN, GRU and LSTM."""

import numpy as np
import onnx.reference
import pytest

import vmx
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


@pytest.mark.usefixtures("every_level")
@pytest.mark.parametrize(
    ("kind", "hidden", "kernels"),
    [
        ("LSTM", 128, ["matmul_cell"]),
        ("LSTM", 20, ["matmul_cell"]),
        ("LSTM", 150, ["matmul_cell", "matmul_cell_stores"]),
        ("GRU", 64, ["matmul_cell"]),
    ],
)
def test_a_cell_is_one_kernel(kind, hidden, kernels):
    width = GATES[kind] * hidden
    weights = {"w": floats(1, width, 3), "r": floats(1, width, hidden) / hidden**0.5, "b": floats(1, 2 * width)}
    form = ", linear_before_reset = 1" if kind == "GRU" else ""
    text = f"main (float[t, n, 3] x) => (float[] y) {{ y = {kind} <hidden_size = {hidden}{form}> (x, w, r, b) }}"
    all_feeds = [{"x": floats(5, rows, 3)} for rows in (1, 7, 200)]
    model = model_from_text(text, weights=weights)
    compiled = assert_matches_onnxruntime(model, *all_feeds, run_flags=("--threads", "5"), kernels=kernels)
    assert compiled.device != "cpu" or sum("recurrent cell" in remark.kernel for remark in vmx.explain(model)) == 1


def test_a_cell_that_a_loop_spells_out():
    text = """main (float[t, n, 256] x, float[n, 64] h0, float[n, 64] c0) => (float[] last, float[] memory) {
      last, memory = Scan <num_scan_inputs = 1, body = step (float[n, 64] h, float[n, 64] c, float[n, 256] input) =>
          (float[] nextH, float[] nextC) {
        p = MatMul(h, r) sums = Add(p, input) i, f, g, o = Split<axis = 1, num_outputs = 4>(sums)
        admit = Sigmoid(i) keep = Sigmoid(f) fresh = Tanh(g) show = Sigmoid(o)
        kept = Mul(keep, c) added = Mul(admit, fresh) nextC = Add(kept, added) bounded = Tanh(nextC)
        nextH = Mul(show, bounded) }> (h0, c0, x) }"""
    feeds = {"x": floats(6, 3, 256), "h0": floats(3, 64), "c0": floats(3, 64, seed=1)}
    model = model_from_text(text, weights={"r": floats(64, 256) / 8})
    compiled = assert_matches_onnxruntime(model, feeds, kernels=["matmul_cell"])
    assert compiled.device != "cpu" or sum(bool(site["nodes"]) for site in compiled.launches) == 1


def test_work_that_needs_other_units_stays_outside_the_cell():
    text = """main (float[t, n, 128] x, float[n, 128] h0) => (float[] last) {
      last = Scan <num_scan_inputs = 1, body = step (float[n, 128] h, float[n, 128] input) => (float[] next) {
        p = MatMul(h, r) sums = Add(p, input) turned = Slice(sums, minus, least, one, minus) both = Mul(sums, turned)
        next = Tanh(both) }> (h0, x) }"""
    weights = {"r": floats(128, 128) / 30, "minus": np.int64([-1]), "least": np.int64([-1000]), "one": np.int64([1])}
    assert_matches_onnxruntime(model_from_text(text, weights=weights), {"x": floats(4, 3, 128), "h0": floats(3, 128)})
