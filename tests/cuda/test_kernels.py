"""The kernels other than products, at sizes that reach each of their variants."""

import sys

import numpy as np
import pytest

import vmx
from support import (
    DEVICES,
    ROOT,
    assert_gives,
    assert_matches_onnxruntime,
    assert_same,
    call,
    compile_model,
    floats,
    integers,
    model_from_text,
)


def check(model, *all_feeds, **tolerances):
    return assert_matches_onnxruntime(model, *all_feeds, flags=DEVICES["cuda"], **tolerances)


@pytest.mark.parametrize("dtype", ["float", "float16", "double", "int8"])
def test_elementwise_with_broadcasts(dtype):
    kind = {"float": "f", "float16": "e", "double": "d", "int8": "b"}[dtype]
    model = f"main ({dtype}[m, n] x, {dtype}[k] z) => ({dtype}[m, n] y) {{ a = Abs(x) y = Max(a, z) }}"
    shapes = [(3, 64, 64), (5, 1031, 1031), (7, 16, 1), (0, 4, 4)]
    check(model, *({"x": (floats(m, n) * 9).astype(kind), "z": (floats(k) * 9).astype(kind)} for m, n, k in shapes))


def test_transpose():
    model = "main (float[b, m, n] x) => (float[b, n, m] y) { t = Transpose<perm=[0, 2, 1]>(x) y = Tanh(t) }"
    check(model, *({"x": floats(*shape)} for shape in [(2, 70, 45), (3, 2, 5), (1, 1, 300)]))


@pytest.mark.parametrize("step", ["ReduceSum(x, axis)", "ReduceMax(x, axis)", "Softmax<axis={}>(x)"])
@pytest.mark.parametrize("axis", [0, 1])
def test_reductions(step, axis):
    model = f"main (float[m, n] x) => (float[] y) <int64[1] axis = {{{axis}}}> {{ y = {step.format(axis)} }}"
    shapes = [(5, 3), (9, 1000), (3, 1028), (2, 40001), (3000, 5), (70, 33)]
    check(model, *({"x": np.round(floats(*shape) * 64) / 64} for shape in shapes))


@pytest.mark.parametrize("width", [6, 384, 2050])
def test_layer_norm(width):
    model = f"""main (float[m, {width}] x, float[{width}] gain) => (float[m, {width}] y) {{
        a = Add(x, gain) y = LayerNormalization(a, gain) }}"""
    check(model, *({"x": floats(m, width), "gain": floats(width)} for m in (1, 7)))


@pytest.mark.parametrize("axis", [0, 1])
def test_scan(axis):
    model = f"main (int64[m, n] x) => (int64[m, n] y) <int64 axis = {{{axis}}}> {{ y = CumSum(x, axis) }}"
    check(model, *({"x": integers(-9, 9, *shape)} for shape in [(3, 5), (2, 300), (1, 9000), (40, 2100)]))


@pytest.mark.parametrize("reduction", ["none", "add", "max"])
def test_scatter(reduction):
    model = f"""main (int64[m, n] x, int64[m, k] at, int64[m, k] z) => (int64[m, n] y) {{
        y = ScatterElements<axis=1, reduction="{reduction}">(x, at, z) }}"""
    shapes = [(3, 9, 4), (2, 50, 333)]
    check(
        model,
        *({"x": integers(0, 9, m, n), "at": integers(-n, n, m, k), "z": integers(0, 99, m, k)} for m, n, k in shapes),
    )


@pytest.mark.parametrize(
    ("node", "shape"),
    [
        ("Conv<group=8, pads=[2, 2, 2, 2]>(x, filters)", (1, 8, 20, 24)),
        ("Conv<group=8, strides=[2, 2]>(x, filters)", (1, 8, 20, 24)),
        ("AveragePool<kernel_shape=[3, 3], strides=[2, 2]>(x)", (1, 8, 20, 24)),
        ('Resize<mode="linear", antialias=1>(x, , scales)', (1, 8, 20, 24)),
        ("ReduceSum(x, last)", (1, 8, 200, 3)),
    ],
)
def test_short_reductions_take_a_thread_and_not_a_warp(node, shape):
    text = f"""main (float[1, 8, h, w] x) => (float[] y)
        <float[4] scales = {{1, 1, 0.5, 0.5}}, int64[1] last = {{3}}> {{ y = {node} }}"""
    feeds = {"x": floats(*shape)}
    compiled = check(model_from_text(text, weights={"filters": floats(8, 1, 5, 5)}), feeds)
    assert "nest" in (kernels := compiled.kernels_run(feeds))
    assert "nest_warp" not in kernels


def test_a_long_softmax_is_divided_by_the_cards_size(driver, monkeypatch):
    feeds = {"x": floats(1, 152_000) * 3}
    compiled = check("main (float[m, n] x) => (float[m, n] y) { y = Softmax(x) }", feeds, atol=0)
    script = "import sys, numpy, vmx; from tests.cuda import standin\n"
    script += (
        "vmx.load(sys.argv[1], device='cuda').run([numpy.ones((1, 152_000), 'f')]); print(standin.count('most_blocks'))"
    )
    blocks = []
    for processors in (10, 108):
        monkeypatch.setenv("STANDIN_PROCESSORS", str(processors))
        blocks.append(int(call(sys.executable, "-c", script, compiled.path, cwd=ROOT)))
    assert 10 <= blocks[0] < blocks[1]


@pytest.mark.parametrize(("reduction", "combine"), [("add", np.add), ("min", np.minimum), ("max", np.maximum)])
@pytest.mark.parametrize(("name", "dtype"), [("float", "f"), ("int32", "i")])
def test_a_long_scatter_is_parallel_and_repeatable(driver, reduction, combine, name, dtype):
    model = f"""main ({name}[n] x, int64[k] at, {name}[k] z) => ({name}[n] y) {{
        y = ScatterElements<reduction="{reduction}">(x, at, z) }}"""
    compiled = compile_model(model, *DEVICES["cuda"])
    x, at, z = (floats(50) * 99).astype(dtype), integers(0, 48, 20_000), (floats(20_000) * 999).astype(dtype)
    if dtype == "f":
        z[at == 0] *= 1e-30
        at[:4], z[:4] = [1, 2, 2, 3], [np.inf, np.inf, -np.inf, 1e30]
    want = x.astype("d")
    with np.errstate(invalid="ignore"):
        combine.at(want, at, z)
    assert_gives(compiled, {"x": x, "at": at, "z": z}, [want.astype(dtype)], rtol=1e-6, atol=0)
    loaded, results = vmx.load(compiled.path, device="cuda"), []
    for seed in range(2):
        driver.change("seed", seed)
        results.append(loaded.run([x, at, z]))
    assert_same(*results, rtol=0, atol=0)
    assert driver.count("most_blocks") > 50


def test_top_k():
    model = "main (float[m, n] x, int64[1] k) => (float[m, j] y, int64[m, j] at) { y, at = TopK(x, k) }"
    check(
        model,
        *({"x": np.round(floats(m, n) * 30), "k": [k]} for m, n, k in [(3, 10, 4), (1, 5000, 50), (1, 2500, 2500)]),
    )


def test_non_zero():
    model = "main (int64[m, n] x) => (int64[2, k] y) { y = NonZero(x) }"
    check(model, *({"x": integers(0, high, *shape)} for high, shape in [(2, (3, 5)), (1, (4, 4)), (3, (70, 130))]))


def test_non_max_suppression():
    model = """main (float[b, n, 4] boxes, float[b, 2, n] scores, int64[1] most) => (int64[k, 3] y)
        <float[1] overlap = {0.3}, float[1] least = {-1}> {
        y = NonMaxSuppression<center_point_box=1>(boxes, scores, most, overlap, least) }"""
    shapes = [(2, 9, 4), (1, 400, 400), (1, 2500, 30)]
    check(
        model, *({"boxes": np.abs(floats(b, n, 4)), "scores": floats(b, 2, n), "most": [most]} for b, n, most in shapes)
    )
