"""Every family of kernels at sizes of 0 and 1, and at more than 2^31 elements."""

import itertools

import numpy as np
import pytest

from support import assert_same, compile_model, floats, model_from_text

TARGETS = ["native", "x86-64-v2", "x86-64-v3"]


def softmax(x):
    weights = np.exp(x - x.max(-1, keepdims=True, initial=-np.inf))
    return weights / weights.sum(-1, keepdims=True)


def normalized(x):
    count = max(x.shape[-1], 1)
    deviation = x - x.sum(-1, keepdims=True) / count
    return deviation / np.sqrt((deviation**2).sum(-1, keepdims=True) / count + 1e-5)


@pytest.mark.parametrize("target", TARGETS)
def test_rows_that_are_empty_or_single(target):
    compiled = compile_model(
        """main (float[a, b] x, float[b] gain, int64[1] k, int64[a, b] places) => (
            float[a, b] negated, float[a] sums, float[b] peaks, float[a, b] totals, float[a, b] weights,
            float[a, b] norms, float[?, ?] best, int64[2, ?] found, float[a, b] moved
        ) <int64 one = {1}, int64[1] first = {0}, int64[1] last = {1}> {
            negated = Neg(x)
            sums = ReduceSum<keepdims = 0>(x, last)
            peaks = ReduceMax<keepdims = 0>(x, first)
            totals = CumSum(x, one)
            weights = Softmax(x)
            norms = LayerNormalization(x, gain)
            best, unused = TopK(x, k)
            found = NonZero(x)
            moved = ScatterElements<axis = 1>(x, places, x)
        }""",
        "--target",
        target,
    )
    for a, b in itertools.product([0, 1, 19], repeat=2):
        x, gain = floats(a, b), floats(b)
        feeds = {"x": x, "gain": gain, "k": np.array([b]), "places": np.tile(np.arange(b)[::-1], (a, 1))}
        want = [-x, x.sum(1), x.max(0, initial=-np.inf), x.cumsum(1), softmax(x), normalized(x) * gain]
        want += [-np.sort(-x), np.array(x.nonzero()), x[:, ::-1]]
        assert_same(compiled.run(feeds), want, context=f"at {a}, {b}")


@pytest.mark.parametrize("target", TARGETS)
def test_products_that_are_empty_or_single(target):
    text = """main (float[m, d] q, float[d, n] k, float[n, w] v, float[m, 5] x) => (
        float[m, w] attended, float[d, w] product, float[m, 3] packed
    ) {
        scores = MatMul(q, k)
        weights = Softmax(scores)
        attended = MatMul(weights, v)
        product = MatMul(k, v)
        packed = MatMul(x, table)
    }"""
    table = floats(5, 3)
    compiled = compile_model(model_from_text(text, weights={"table": table}), "--target", target)
    assert "attention" in compiled.composites
    for m, d, n, w in [*itertools.product([0, 1], repeat=4), (19, 0, 19, 19), (19, 19, 0, 19), (19, 1, 1, 19)]:
        q, k, v, x = floats(m, d), floats(d, n, seed=1), floats(n, w, seed=2), floats(m, 5)
        got = compiled.run({"q": q, "k": k, "v": v, "x": x})
        assert_same(got, [softmax(q @ k) @ v, k @ v, x @ table], context=f"at {m}, {d}, {n}, {w}")


ROWS, COLUMNS = 2**15 + 3, 2**16 + 1


@pytest.mark.full
@pytest.mark.parametrize("target", TARGETS)
def test_a_stored_tensor_of_more_than_two_to_the_31_elements(target):
    """The scatter needs its whole result, 2 GiB of bools, in memory. Every reader has to reach its far end."""
    compiled = compile_model(
        """main (int32[a, 1] rows, int32[1, b] columns, int64[n] places, bool[n] marks) => (
            bool[n] picked, bool[?] tail, int32[a] counts, int64[1, ?] found
        ) <int64[1] flat = {-1}, int64[1] start = {-40}, int64[1] end = {9223372036854775807}, int64[1] last = {1}> {
            grid = Equal(rows, columns)
            shape = Shape(grid)
            line = Reshape(grid, flat)
            marked = ScatterElements(line, places, marks)
            picked = Gather(marked, places)
            tail = Slice(marked, start, end)
            again = Reshape(marked, shape)
            numbers = Cast<to = 6>(again)
            counts = ReduceSum<keepdims = 0>(numbers, last)
            found = NonZero(marked)
        }""",
        "--target",
        target,
    )
    rows, columns = np.arange(ROWS, dtype=np.int32), np.arange(COLUMNS, dtype=np.int32)
    places, marks = np.array([5, 2**31, ROWS * COLUMNS - 7]), np.ones(3, bool)
    found = np.union1d(np.arange(ROWS) * (COLUMNS + 1), places)
    got = compiled.run({"rows": rows[:, None], "columns": columns[None], "places": places, "marks": marks})
    assert_same(got, [marks, np.arange(-40, 0) == -7, np.bincount(found // COLUMNS).astype(np.int32), found[None]])


def test_a_view_of_more_than_two_to_the_32_elements():
    compiled = compile_model(
        """main (int64[b] x, int64[2] shape, int64[1] start) => (int64 size, int64[?] tail)
            <int64[1] flat = {-1}, int64[1] end = {9223372036854775807}> {
            grid = Expand(x, shape)
            line = Reshape(grid, flat)
            size = Size(line)
            tail = Slice(line, start, end)
        }"""
    )
    size = 3 * ROWS * COLUMNS
    feeds = {"x": np.arange(COLUMNS), "shape": np.array([3 * ROWS, COLUMNS]), "start": np.array([size - 50])}
    assert_same(compiled.run(feeds), [np.array(size), np.arange(COLUMNS)[-50:]])
