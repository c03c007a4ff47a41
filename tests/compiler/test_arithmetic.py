"""Elementwise operators, reductions, products and random numbers, where ONNX's node tests do not reach."""

import itertools

import numpy as np
import pytest

from support import Refusal, assert_matches_onnxruntime, assert_same, compile_model, floats, integers, model_from_text

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def test_float_remainders_are_exact():
    text = "main (float[n] a, float[n] b) => (float[n] y, float[n] z) { y = Mod <fmod = 1> (a, b) z = Mod(a, b) }"
    a, b = integers(0, 2**32, 2, 5000, dtype=np.uint32).view(np.float32)
    got = compile_model(model_from_text(text, 28)).run({"a": a, "b": b})
    assert_same(got, [np.fmod(a, b), np.mod(a, b)], 0, 0)


def test_integer_powers_are_exact():
    compiled = compile_model("main (int64[n] a, int64[n] b) => (int64[n] y) { y = Pow(a, b) }")
    (y,) = compiled.run({"a": [3, -7, 0, 2, -1, -1, 1], "b": [39, 21, 0, -1, -3, -4, -9]})
    assert y.tolist() == [3**39, (-7) ** 21, 1, 0, -1, 1, 1]


@pytest.mark.parametrize("keep", [0, 1])
def test_reduction_axes_at_run_time(keep):
    text = f"""main (float[a, b, c] x, int64[2] axes) => (float y, float z) {{
                 y = ReduceSum <keepdims = {keep}> (x, axes)
                 z = ReduceLogSumExp <keepdims = {keep}> (x, axes)
               }}"""
    compiled = compile_model(text)
    for shape, axes in itertools.product([(3, 1, 21), (2, 0, 5), (4, 19, 2)], [(0, 1), (-1, 0), (1, 2)]):
        x = floats(*shape) + 500
        want = [how.reduce(x.astype(np.float64), axes, keepdims=bool(keep)) for how in (np.add, np.logaddexp)]
        assert_same(compiled.run({"x": x, "axes": axes}), [each.astype(np.float32) for each in want])
    with pytest.raises(Refusal, match="axis 3 is out of range for rank 3"):
        compiled.run({"x": floats(2, 2, 2), "axes": [0, 3]})


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhqd,bhkd->bhqk", [(2, 3, 5, 8), (2, 3, 7, 8)]),
        ("...ij,...jk", [(4, 1, 2, 3), (1, 5, 3, 6)]),
        ("iij,jk,kl->li", [(3, 3, 4), (4, 5), (5, 2)]),
        ("ab,c->ca", [(3, 0), (4,)]),
    ],
)
def test_einsum(equation, shapes):
    feeds = {f"x{k}": floats(*shape, seed=k) for k, shape in enumerate(shapes)}
    inputs = ", ".join(f"float[{', '.join('?' * each.ndim)}] {name}" for name, each in feeds.items())
    compiled = compile_model(
        f'main ({inputs}) => (float y) {{ y = Einsum <equation = "{equation}"> ({", ".join(feeds)}) }}'
    )
    assert_same(compiled.run(feeds), [np.einsum(equation, *feeds.values())])


def test_determinant_pivots():
    x = floats(9, 5, 5)
    x[0, 0, 0] = x[1, :, 2] = 0
    assert_same(
        compile_model("main (float[n, 5, 5] x) => (float[n] y) { y = Det(x) }").run({"x": x}), [np.linalg.det(x)]
    )


def test_normalizations_at_any_size():
    text = """main (float[n, 6, h, w] x) => (float[n, 6, h, w] a, float[n, 6, h, w] b, float[n, 6, h, w] c) {
                a = BatchNormalization(x, scale, bias, bias, variance)
                b = InstanceNormalization(x, scale, bias)
                c = LRN <size = 3, alpha = 0.5> (x)
              }"""
    weights = {"scale": floats(6), "bias": floats(6, seed=1), "variance": floats(6, seed=2) ** 2}
    shapes = [(1, 6, 2, 1), (3, 6, 5, 19)]
    assert_matches_onnxruntime(model_from_text(text, 18, weights), *({"x": floats(*shape)} for shape in shapes))


def test_random_numbers():
    compiled = compile_model(
        """main (float[n] x, float[1, 3] logits) => (float[n] a, float[n] b, float[n] c, float[n] d, int32[1, 9999] e) {
             a = RandomUniformLike <low = 2.0, high = 4.0> (x)
             b = RandomUniformLike <low = 2.0, high = 4.0> (x)
             c = RandomNormalLike <mean = 1.0, scale = 3.0, seed = 5.0> (x)
             d = Bernoulli(x)
             e = Multinomial <sample_size = 9999> (logits)
           }"""
    )
    feeds = {"x": np.full(200000, 0.25, np.float32), "logits": np.log(np.float32([[1, 0, 3]]))}
    a, b, c, d, e = first = compiled.run(feeds, "--seed", 1)
    assert 2 <= a.min() < a.max() <= 4
    got = [a.mean(), a.var(), np.corrcoef(a, b)[0, 1], np.corrcoef(a[1:], a[:-1])[0, 1], c.mean(), c.std(), d.mean()]
    np.testing.assert_allclose(got, [3, 1 / 3, 0, 0, 1, 3, 0.25], atol=0.03)
    np.testing.assert_allclose(np.bincount(e[0]) / e.size, [0.25, 0, 0.75], atol=0.02)
    assert_same(compiled.run(feeds, "--seed", 1, "--threads", 1), first, 0, 0)
    other = compiled.run(feeds, "--seed", 2)
    assert (other[0] != a).mean() > 0.99
    np.testing.assert_array_equal(other[2], c)
