"""Beyond a few ulps, no sum is over twice as far from float64 as ONNX Runtime's. Terms of one sign drift most."""

import numpy as np
import pytest

from support import DEVICES, compile_model, model_from_text, run_onnxruntime

FEW_ULPS = 4 * 2.0**-23


def positive(*shape):
    return np.random.default_rng(shape).random(shape, np.float32) + np.float32(0.5)


def assert_accurate(text, feeds, formula, weights=None, flags=()):
    compiled = compile_model(model_from_text(text, weights=weights), *flags)
    exact = formula(*(each.astype("d") for each in [*feeds.values(), *(weights or {}).values()]))
    ours, theirs = (
        abs(results[0] - exact).max() / abs(exact).max()
        for results in (compiled.run(feeds), *run_onnxruntime(compiled.source, feeds))
    )
    assert ours <= 2 * theirs + FEW_ULPS
    return compiled


def normalized(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("shape", [(1, 1 << 19), (1 << 15, 16)])
def test_a_reduction(device, shape):
    axis = int(np.argmax(shape))
    text = f"main (float[m, n] x) => (float[] y) <int64[1] a = {{{axis}}}> {{ y = ReduceSum<keepdims = 0>(x, a) }}"
    feeds = {"x": np.full(shape, 0.1, "f")}
    (got,) = compile_model(text, *DEVICES[device]).run(feeds)
    np.testing.assert_allclose(got, feeds["x"].sum(axis, "d"), FEW_ULPS)


@pytest.mark.parametrize(("special", "total"), [([np.inf], np.inf), ([np.inf, -np.inf], np.nan), ([3e38] * 2, np.inf)])
def test_a_long_sum_that_is_not_finite(special, total):
    x = positive(100_000)
    x[np.arange(len(special)) * 5000] = special
    compiled = compile_model("main (float[n] x) => (float y) { y = ReduceSum<keepdims = 0>(x) }")
    np.testing.assert_array_equal(compiled.run({"x": x})[0], np.float32(total))


def test_an_instance_norm_between_convolutions():
    text = """main (float[n, 16, h, v] x) => (float[] y) {
        c = Conv(x, w) i = InstanceNormalization(c, s, b) y = Conv(i, w) }"""
    weights = {"w": np.eye(16, dtype="f")[:, :, None, None], "s": np.ones(16, "f"), "b": np.zeros(16, "f")}
    page = (positive(1, 1, 512, 512) > 0.55) * positive(1, 16, 1, 1) + positive(16, 1, 1)
    assert_accurate(text, {"x": page}, lambda x, *_: normalized(x, (2, 3)), weights)


@pytest.mark.usefixtures("every_level")
@pytest.mark.parametrize("depth", [384 * 32, 384 * 32 + 1, 1_000_003])
def test_a_gram_matrix(depth):
    text = "main (float[m, n] x) => (float[] y) { t = Transpose(x) y = MatMul(x, t) }"
    assert_accurate(text, {"x": positive(7, depth)}, lambda x: x @ x.T)


@pytest.mark.parametrize(("rows", "depth", "columns"), [(1, 149, 1), (4, 175, 1), (1, 383, 16), (2, 1339, 70)])
def test_a_matmul_of_equal_terms(rows, depth, columns):
    """Their roundings all lean one way."""
    text = "main (float[m, k] x, float[k, n] w) => (float[] y) { y = MatMul(x, w) }"
    feeds = {"x": np.full((rows, depth), 1.3, "f"), "w": np.full((depth, columns), 0.77, "f")}
    assert_accurate(text, feeds, np.matmul)


def test_a_deep_matmul_with_weights():
    text = "main (float[m, 100000] x) => (float[] y) { y = MatMul(x, w) }"
    assert_accurate(text, {"x": positive(31, 100_000)}, np.matmul, {"w": positive(100_000, 70)})


@pytest.mark.parametrize(("channels", "taps"), [(2, 30_000), (30_000, 2), (200, 200)])
def test_a_deep_convolution(channels, taps):
    def convolved(x, w):
        return np.einsum("ncpt,fct->nfp", np.lib.stride_tricks.sliding_window_view(x, taps, 2), w)

    text = f"main (float[1, {channels}, n] x) => (float[] y) {{ y = Conv(x, w) }}"
    assert_accurate(text, {"x": positive(1, channels, taps + 14)}, convolved, {"w": positive(5, channels, taps)})


@pytest.mark.parametrize("queries", [1, 9])
def test_attention_over_many_keys(queries):
    def attended(q, k, v):
        weights = np.exp(q @ k.swapaxes(1, 2))
        return weights / weights.sum(2, keepdims=True) @ v

    text = """main (float[12, m, 4] q, float[12, n, 4] k, float[12, n, 16] v) => (float[] y) {
        t = Transpose<perm = [0, 2, 1]>(k) s = MatMul(q, t) p = Softmax(s) y = MatMul(p, v) }"""
    feeds = {"q": positive(12, queries, 4) / 8, "k": positive(12, 40_000, 4), "v": positive(12, 40_000, 16)}
    assert assert_accurate(text, feeds, attended).composites == ["attention"]


@pytest.mark.parametrize(
    ("view", "viewed"),
    [
        ('Resize<mode = "nearest">(x, "", scales)', lambda x: x.repeat(2, 2).repeat(2, 3)),
        ("Transpose<perm = [0, 1, 3, 2]>(x)", lambda x: x.swapaxes(2, 3)),
    ],
)
def test_a_group_norm_after_a_view_takes_its_statistics_once_for_each_group(view, viewed):
    """Taking them for every few results would not end in the time that a command is given."""
    text = f"main (float[1, 4, h, w] x) => (float[] y) {{ v = {view} y = GroupNormalization<num_groups = 2>(v, s, b) }}"
    weights = {"scales": np.float32([1, 1, 2, 2]), "s": np.ones(4, "f"), "b": np.zeros(4, "f")}
    x = positive(1, 4, 40_000, 10)
    (got,) = compile_model(model_from_text(text, 21, weights)).run({"x": x})
    want = viewed(x.astype("d"))
    np.testing.assert_allclose(got, normalized(want.reshape(2, -1), 1).reshape(want.shape), atol=2e-6)
