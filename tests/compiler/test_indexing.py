"""Operators that read or write elements by position."""

import numpy as np
import pytest

from support import Refusal, assert_matches_onnxruntime, assert_same, compile_model, floats, integers, model_from_text

LARGEST = 2**63 - 1
REDUCTIONS = ["none", "add", "mul", "min", "max"]


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_slice_by_run_time_lists(dtype):
    most = np.iinfo(dtype).max

    def feeds(shape, *entries):
        lists = np.array(entries, dtype).T
        return {"x": floats(*shape), **dict(zip(["starts", "ends", "axes", "steps"], lists, strict=True))}

    compiled = assert_matches_onnxruntime(
        f"""main (float[a, b] x, {dtype}[k] starts, {dtype}[l] ends, {dtype}[m] axes, {dtype}[n] steps)
            => (float[c, d] y) {{ y = Slice(x, starts, ends, axes, steps) }}""",
        feeds((5, 23), (1, most, -1, 2)),
        feeds((5, 23), (-1, -most - 1, 1, -3), (1, 4, 0, 1)),
        feeds((5, 23), (most, most, 0, -1)),
        feeds((5, 23), (-most - 1, most, 1, most), (100, -100, 0, -most)),
        feeds((5, 23), (3, 1, 0, 1)),
        feeds((5, 23), (-100, -100, 1, -1)),
        feeds((1, 1), (0, 1, 0, 1), (-1, -2, 1, -1)),
        feeds((0, 3), (-1, -most, 0, -1)),
    )
    with pytest.raises(Refusal, match=r"\(Slice\).*step on axis 1 is 0"):
        compiled.run(feeds((2, 2), (0, 1, 1, 0)))
    with pytest.raises(Refusal, match="3 axes for a tensor of rank 2"):
        compiled.run(feeds((2, 2), *[(0, 1, 1, 1)] * 3))


def test_slice_without_axes_takes_the_leading_ones():
    assert_matches_onnxruntime(
        "main (float[a, b, c] x, int64[m] starts, int64[n] ends) => (float[d, e, f] y) { y = Slice(x, starts, ends) }",
        *({"x": floats(4, 5, 6), "starts": np.arange(1, n + 1), "ends": np.full(n, -1)} for n in (1, 2, 3)),
    )


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_gather_checks_its_indices(dtype):
    compiled = assert_matches_onnxruntime(
        f"""main (float[a, b] x, {dtype}[c, d] i) => (float[a, c, d] y, float[c, d] z) {{
            y = Gather<axis = 1>(x, i)
            z = GatherElements<axis = 1>(x, i)
        }}""",
        {"x": floats(3, 7), "i": integers(-7, 7, 3, 21, dtype=dtype)},
        {"x": floats(1, 1), "i": integers(-1, 1, 1, 1, dtype=dtype)},
        {"x": floats(2, 0), "i": integers(0, 1, 2, 0, dtype=dtype)},
    )
    for size, index in [(3, 3), (3, -4), (0, 0), (3, np.iinfo(dtype).min)]:
        with pytest.raises(Refusal, match=f"the index {index} is out of range for an axis of size {size}"):
            compiled.run({"x": floats(1, size), "i": np.array([[index]], dtype)})


@pytest.mark.parametrize("batch", [0, 1])
def test_gather_nd_takes_its_rank_from_the_indices(batch):
    def feeds(count, depth):
        return {"x": floats(2, 3, 19), "i": integers(-2, 2, 2, count, depth)}

    compiled = assert_matches_onnxruntime(
        f"main (float[a, b, c] x, int64[d, e, f] i) => (float[] y) {{ y = GatherND<batch_dims = {batch}>(x, i) }}",
        *(feeds(count, depth) for count in (0, 1, 21) for depth in range(1, 4 - batch)),
    )
    with pytest.raises(Refusal, match=r"\(GatherND\).*do not fit"):
        compiled.run(feeds(1, 4 - batch))


@pytest.mark.parametrize(("reduction", "axis"), [*zip(REDUCTIONS, [0, 1, 2, -2, -1], strict=True), ("none", 2)])
def test_scatter_elements_applies_duplicates_in_order(reduction, axis):
    def feeds(shape, places):
        indices = integers(-shape[axis], shape[axis], *places, dtype=np.int32)
        return {"x": floats(*shape), "i": indices, "u": floats(*places, seed=1)}

    compiled = assert_matches_onnxruntime(
        f"""main (float[a, b, c] x, int32[d, e, f] i, float[g, h, k] u) => (float[a, b, c] y) {{
            y = ScatterElements<axis = {axis}, reduction = "{reduction}">(x, i, u)
        }}""",
        feeds((4, 5, 1100), (3, 5, 1030)),
        feeds((1, 1, 1), (1, 1, 1)),
        feeds((2, 3, 4), (2, 0, 4)),
    )
    with pytest.raises(Refusal, match=r"\(ScatterElements\).*the index 2 is out of range for an axis of size 2"):
        compiled.run({"x": floats(2, 2, 2), "i": np.full((1, 1, 1), 2, np.int32), "u": floats(1, 1, 1)})


@pytest.mark.parametrize(("reduction", "depth"), [*zip(REDUCTIONS, [1, 2, 3, 1, 2], strict=True)])
def test_scatter_nd_takes_its_depth_from_the_ranks(reduction, depth):
    def feeds(shape, count):
        indices = np.stack([integers(-size, size, count, seed=size) for size in shape[:depth]], -1)
        return {"x": floats(*shape), "i": indices, "u": floats(count, *shape[depth:], seed=1)}

    updates = ", ".join(["?"] * (4 - depth))
    compiled = assert_matches_onnxruntime(
        f"""main (float[a, b, c] x, int64[n, d] i, float[{updates}] u) => (float[a, b, c] y) {{
            y = ScatterND<reduction = "{reduction}">(x, i, u)
        }}""",
        feeds((3, 4, 301), 9),
        feeds((1, 1, 1), 2),
        feeds((2, 3, 4), 0),
    )
    with pytest.raises(Refusal, match="do not fit"):
        compiled.run({**feeds((2, 2, 2), 1), "i": np.zeros((1, depth + 1), np.int64)})


@pytest.mark.parametrize("dtype", ["float", "int8", "int64", "uint64"])
def test_scatter_mean_neither_overflows_nor_rounds_up(dtype):
    text = f"""main ({dtype}[a] x, int64[n] i, {dtype}[n] u) => ({dtype}[a] y) {{
        y = ScatterElements<reduction = "mean">(x, i, u)
    }}"""
    kind = np.dtype("float32" if dtype == "float" else dtype)
    limits = np.finfo(kind) if dtype == "float" else np.iinfo(kind)
    pool = np.array([limits.min, limits.max, limits.max, 0, 1, 2], kind)
    x, i, u = pool[integers(0, 6, 40)], integers(0, 40, 90), pool[integers(0, 6, 90, seed=1)]
    groups = [[own, *u[i == place].tolist()] for place, own in enumerate(x.tolist())]
    want = [sum(group) / len(group) if dtype == "float" else sum(group) // len(group) for group in groups]
    assert_same(compile_model(model_from_text(text, 29)).run({"x": x, "i": i, "u": u}), [np.array(want, kind)])


@pytest.mark.parametrize("mode", ["linear", "circular"])
def test_tensor_scatter(mode):
    text = f"""main (float[b, h, s, d] cache, float[b, h, t, d] update, int64[b] at) => (float[b, h, s, d] y) {{
        y = TensorScatter<mode = "{mode}">(cache, update, at)
    }}"""
    compiled = compile_model(model_from_text(text, 24))
    for count, starts in [(3, [0, 2]), (0, [5, 0]), (5, [0, 0])] + [(3, [4, -7])] * (mode == "circular"):
        cache, update = floats(2, 3, 5, 19), floats(2, 3, count, 19, seed=1)
        want = cache.copy()
        for batch, start in enumerate(starts):
            want[batch][:, (start + np.arange(count)) % 5] = update[batch]
        assert_same(compiled.run({"cache": cache, "update": update, "at": np.array(starts)}), [want])
    if mode == "linear":
        with pytest.raises(Refusal, match=f"cannot write 2 places from index {LARGEST} on into 5"):
            compiled.run({"cache": floats(1, 1, 5, 1), "update": floats(1, 1, 2, 1), "at": np.array([LARGEST])})
