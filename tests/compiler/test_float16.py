"""float32 is kept between float16 operators, and a Cast to float16 rounds."""

import numpy as np
import pytest

from support import DEVICES, assert_matches_onnxruntime, assert_same, compile_model, floats, model_from_text

LARGE = np.float16([[300, -1000], [1.001, 2]])


@pytest.mark.parametrize("device", DEVICES)
def test_a_spelled_out_layer_norm_of_large_values(device):
    text = """main (float16[n, 96] x) => (float16[] y) {
        m = ReduceMean(x, last) d = Sub(x, m) p = Pow(d, two) v = ReduceMean(p, last) e = Add(v, epsilon)
        r = Sqrt(e) y = Div(d, r) }"""
    model = model_from_text(text, weights={"last": [-1], "two": np.float16(2), "epsilon": np.float16(1e-5)})
    x = floats(4, 96, dtype="e")
    x[:, 5] = 3000
    compiled = assert_matches_onnxruntime(model, {"x": x}, flags=DEVICES[device], rtol=1e-3, atol=1e-4)
    assert compiled.composites == ["layer_norm"]


@pytest.mark.parametrize(
    "between",
    [
        "t = Identity(p)",
        "t = Transpose(p)",
        "t = Concat<axis = 0>(p, p)",
        "a = Abs(x) t = Concat<axis = 0>(p, a)",
        "t = Gather(p, rows)",
        "t = Pad(p, pads)",
        "t = MatMul(p, p)",
        "t = Cast<to = 10>(p)",
    ],
)
def test_squares_do_not_overflow(between):
    text = f"main (float16[n, 2] x, int64[3] rows) => (float16[] y) {{ p = Mul(x, x) {between} y = Log(t) }}"
    model = model_from_text(text, weights={"pads": [0, 1, 0, 0]})
    assert_matches_onnxruntime(model, {"x": LARGE, "rows": [1, 0, 0]}, rtol=1e-3)


@pytest.mark.parametrize("cast", ["Cast<to = 10>(x)", "CastLike(x, one)"])
def test_a_cast_rounds(cast):
    text = f"main (float[n] x) => (float[n] y) {{ h = {cast} d = Sub(h, one) y = Cast<to = 1>(d) }}"
    compiled = compile_model(model_from_text(text, weights={"one": np.float16(1)}))
    assert_same(compiled.run({"x": np.float32([1.0001, 1e5])}), [np.float32([0, np.inf])], atol=0)


def test_an_output_is_rounded_for_the_caller_alone():
    compiled = compile_model("main (float16[n, 2] x) => (float16[] p, float16[] y) { p = Mul(x, x) y = Sqrt(p) }")
    with np.errstate(over="ignore"):
        assert_same(compiled.run({"x": LARGE}), [LARGE * LARGE, abs(LARGE)], rtol=0, atol=0)
