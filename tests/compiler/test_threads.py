"""Work is cut by the number of threads, and the results are the same bits for any number."""

import numpy as np
import pytest

from support import compile_model, floats, integers, model_from_text

THREADS = (1, 2, 5, 16, 64)


def matmul(weights, left="float", operator="MatMul", result="float"):
    text = f"main ({left}[m, {len(weights)}] x) => ({result}[] y) {{ y = {operator}(x, w) }}"
    return model_from_text(text, weights={"w": weights})


def conv(shape, attributes):
    text = f"main (float[n, {shape[1]}, h, v] x) => (float[] y) {{ a = Conv(x, p) y = Conv<{attributes}>(a, w) }}"
    return model_from_text(text, weights={"p": floats(shape[1], shape[1], 1, 1), "w": floats(*shape)})


ATTENTION = """main (float[h, m, 32] q, float[h, n, 32] k, float[h, n, 32] v, float[m, n] mask) => (float[] y) {
    t = Transpose<perm = [0, 2, 1]>(k) s = MatMul(q, t) b = Add(s, mask) p = Softmax(b) y = MatMul(p, v) }"""


def attention_feeds(heads, queries, keys):
    ahead = np.arange(keys) - np.arange(keys - queries, keys)[:, None]
    mask = np.where((ahead > 0) | (ahead < -keys // 2), -np.inf, 0).astype("f")
    operands = {name: floats(heads, keys, 32, seed=seed) for seed, name in enumerate("kv")}
    return operands | {"q": floats(heads, queries, 32) / 4, "mask": mask}


def reduction(operator, axis):
    return f"main (float[m, n] x) => (float[] y) <int64[1] a = {{{axis}}}> {{ y = {operator}(x, a) }}"


CASES = {
    "matmul": lambda: (matmul(floats(768, 384)), (), {"x": floats(128, 768)}, "matmul", 40),
    "bytes": lambda: (
        matmul(integers(-99, 99, 768, 384, dtype="b"), "uint8", "MatMulInteger", "int32"),
        (),
        {"x": integers(0, 255, 128, 768, dtype="B")},
        "matmul_u8s8",
        40,
    ),
    "blocks": lambda: (matmul(floats(768, 384)), ("--weights", "int4"), {"x": floats(128, 768)}, "matmul_rounding", 40),
    "conv": lambda: (conv((256, 128, 3, 3), "strides = [2, 2]"), (), {"x": floats(1, 128, 29, 29)}, "conv", 40),
    "winograd": lambda: (conv((128, 128, 3, 3), "group = 1"), (), {"x": floats(1, 128, 30, 30)}, "conv_winograd", 30),
    "attention": lambda: (ATTENTION, (), attention_feeds(4, 380, 500), "attention", 40),
    "decoding": lambda: (ATTENTION, (), attention_feeds(4, 1, 16384), "attention_joining", 30),
    "sum of a row": lambda: (reduction("ReduceSum", 1), (), {"x": floats(1, 4_200_003)}, "nest_joining", 40),
    "sums of columns": lambda: (reduction("ReduceSum", 0), (), {"x": floats(120_001, 37)}, "nest_joining", 40),
    "maxima": lambda: (reduction("ReduceMax", 1), (), {"x": floats(3, 1_400_003)}, "nest_joining", 40),
}


@pytest.mark.parametrize("name", CASES)
def test_many_threads_get_work_and_the_same_bits(name):
    model, flags, feeds, kernel, least_ceiling = CASES[name]()
    compiled = compile_model(model, "--target", "native", *flags)
    assert kernel in compiled.kernels_run(feeds)
    assert len({compiled.run(feeds, "--threads", threads)[0].tobytes() for threads in THREADS}) == 1
    assert compiled.report_on(feeds, "--dry-run", "--threads", 64)["scaling"]["ceiling"] >= least_ceiling


@pytest.mark.parametrize(("operator", "formula"), [("ReduceSum", np.sum), ("ReduceMin", np.min)])
@pytest.mark.parametrize(("shape", "axis"), [((2, 300_001), 1), ((20_001, 21), 0), ((5, 7), 1)])
def test_a_reduction_in_parts(operator, formula, shape, axis):
    x = floats(*shape) + 1
    (got,) = compile_model(reduction(operator, axis)).run({"x": x})
    np.testing.assert_allclose(got, formula(x.astype("d"), axis, keepdims=True), 1e-6)
