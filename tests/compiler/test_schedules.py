"""The tuned kernels, on every x86-64 level, at sizes around each of their tiles and blocks."""

import numpy as np
import pytest

from support import (
    assert_matches_onnxruntime,
    assert_runs,
    assert_same,
    compile_model,
    floats,
    integers,
    model_from_text,
)


@pytest.fixture
def flags(every_level):
    return ("--target", "native")


@pytest.mark.parametrize(("depth", "columns"), [(1, 1), (40, 130), (801, 81)])
def test_matmul_on_packed_weights_with_its_epilogue(flags, depth, columns):
    model = model_from_text(
        f"""main (float[m, {depth}] x, float[m, {columns}] skip) => (float[?, ?] y) {{
          product = MatMul (x, w)
          biased = Add (product, bias)
          activated = Gelu (biased)
          y = Add (activated, skip)
        }}""",
        opset=20,
        weights={"w": floats(depth, columns) / np.float32(depth**0.5), "bias": floats(columns)},
    )
    feeds = [{"x": floats(m, depth), "skip": floats(m, columns, seed=1)} for m in (0, 1, 2, 3, 5, 7, 13, 193, 401)]
    assert len(assert_matches_onnxruntime(model, *feeds, flags=flags, kernels=["matmul"]).launches) == 1


def test_matmul_of_activations_broadcasts_and_reads_through_a_transpose(flags):
    text = """main (float[a, m, k] x, float[b, n, k] z) => (float[?, ?, ?] y) {
      turned = Transpose <perm = [0, 2, 1]> (z)
      y = MatMul (x, turned)
    }"""
    sizes = [(1, 1, 1, 1, 1), (3, 1, 7, 17, 65), (1, 2, 200, 400, 33), (2, 2, 6, 16, 64)]
    feeds = [{"x": floats(a, m, k) / np.float32(k**0.5), "z": floats(b, n, k, seed=1)} for a, b, m, k, n in sizes]
    assert len(assert_matches_onnxruntime(text, *feeds, flags=flags, kernels=["matmul"]).launches) == 1


@pytest.mark.parametrize(("depth", "width"), [(8, 8), (33, 70)])
def test_attention_with_a_full_mask_is_one_launch(flags, depth, width):
    text = f"""main (float[b, q, 2, {depth}] query, float[b, k, 2, {depth}] key, float[b, k, 2, {width}] value,
                     bool[q, k] keep) => (float[?, ?, ?, ?] y) <float scale = {{0.3}}, float hidden = {{-1e9}}> {{
      queries = Transpose <perm = [0, 2, 1, 3]> (query)
      keys = Transpose <perm = [0, 2, 3, 1]> (key)
      values = Transpose <perm = [0, 2, 1, 3]> (value)
      scores = MatMul (queries, keys)
      scaled = Mul (scores, scale)
      masked = Where (keep, scaled, hidden)
      weights = Softmax (masked)
      mixed = MatMul (weights, values)
      y = Transpose <perm = [0, 2, 1, 3]> (mixed)
    }}"""
    feeds = [
        {
            "query": floats(b, q, 2, depth),
            "key": floats(b, k, 2, depth, seed=1),
            "value": floats(b, k, 2, width, seed=2),
            "keep": floats(q, k) > -1,
        }
        for b, q, k in [(1, 1, 1), (2, 7, 15), (1, 25, 65), (3, 200, 300)]
    ]
    compiled = assert_matches_onnxruntime(text, *feeds, flags=flags, kernels=["attention"])
    assert [launch["composites"] for launch in compiled.launches] == [["attention"]]


def test_scores_that_are_used_elsewhere_are_no_attention(flags):
    text = """main (float[b, s, 4] x, float[b, 4, s] z) => (float[?, ?, ?] y, float[?, ?, ?] weights) {
      scores = MatMul (x, z)
      weights = Softmax (scores)
      y = MatMul (weights, x)
    }"""
    compiled = assert_matches_onnxruntime(text, {"x": floats(2, 19, 4), "z": floats(2, 4, 19)}, flags=flags)
    assert compiled.composites == ["softmax"]


def test_rows_of_any_length(flags):
    text = """main (float[r, n] x, float[n] scale)
              => (float[?, ?] soft, float[?, ?] normal, float[?] down, float[?] across)
              <int64[1] first = {0}, int64[1] last = {1}> {
      doubled = Add (x, x)
      soft = Softmax (doubled)
      shifted = Sub (x, scale)
      normal = LayerNormalization (shifted, scale)
      down = ReduceSum <keepdims = 0> (x, first)
      across = ReduceMax <keepdims = 0> (x, last)
    }"""
    feeds = [{"x": floats(r, n), "scale": floats(n)} for r, n in [(1, 1), (3, 15), (5, 16), (40, 67), (2, 5000)]]
    assert len(assert_matches_onnxruntime(text, *feeds, flags=flags).launches) == 4


GENERIC = {
    "f64": ("double", "d"),
    "i32": ("int32", "i"),
    "i64": ("int64", "q"),
    "u32": ("uint32", "I"),
    "u64": ("uint64", "Q"),
}


@pytest.mark.parametrize("name", GENERIC)
def test_a_generic_microkernel_serves_every_other_type(flags, name):
    """Whole numbers make the sums of float64 exact, and those of 32 bits wrap."""
    spelling, dtype = GENERIC[name]
    weights = integers(0, 70_000, 500, 75, dtype=dtype)
    text = f"""main ({spelling}[m, 500] x, {spelling}[n, 500] z) => ({spelling}[] y, {spelling}[] g) {{
        y = MatMul(x, w) t = Transpose(z) g = MatMul(x, t) }}"""
    compiled = compile_model(model_from_text(text, weights={"w": weights}), *flags)
    for m, n in [(1, 1), (7, 33), (200, 70)]:
        feeds = {"x": integers(0, 70_000, m, 500, dtype=dtype), "z": integers(0, 70_000, n, 500, seed=1, dtype=dtype)}
        assert_same(compiled.run(feeds), [feeds["x"] @ weights, feeds["x"] @ feeds["z"].T], rtol=0, atol=0)
    assert compiled.kernels_run(feeds) == {f"matmul_{name}"}


@pytest.mark.parametrize("shape", [(40, 3, 3, 3), (20, 70, 3, 2)])
def test_a_convolution_in_float64(flags, shape):
    text = f"main (double[n, {shape[1]}, h, v] x) => (double[] y) {{ y = Conv<pads = [1, 1, 1, 1]>(x, w) }}"
    weights, x = floats(*shape, dtype="d"), floats(2, shape[1], 9, 17, dtype="d")
    compiled = compile_model(model_from_text(text, weights={"w": weights}), *flags)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(x, [(0, 0)] * 2 + [(1, 1)] * 2), shape[2:], (2, 3))
    assert_same(compiled.run({"x": x}), [np.einsum("nchwij,fcij->nfhw", windows, weights)], 1e-12, 1e-12)
    assert_runs(compiled, ["conv_f64"], {"x": x})
