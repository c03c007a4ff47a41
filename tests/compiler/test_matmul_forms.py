"""Matmuls that are not many rows times one constant matrix."""

import json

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


@pytest.mark.parametrize(
    ("transposed", "rows", "columns", "kernel"),
    [
        (0, 37, 1, "matmul_dots"),
        (0, 1, 150, "matmul_row"),
        (1, 37, 2, "matmul_dots"),
        (1, 2, 150, "matmul_row_dots"),
        (1, 5, 5, "matmul"),
    ],
)
def test_few_rows_or_columns_are_not_packed(transposed, rows, columns, kernel):
    text = f"""main (float[m, k] a, float[{"n, k" if transposed else "k, n"}] b, float[n] c) => (float[] y) {{
        p = Gemm<transB = {transposed}>(a, b, c) y = Relu(p) }}"""
    all_feeds = (
        {"a": floats(rows, k), "b": floats(*((columns, k) if transposed else (k, columns))), "c": floats(columns)}
        for k in (5, 64, 333)
    )
    assert_matches_onnxruntime(text, *all_feeds, kernels=[kernel])


def test_weights_under_leading_ones_are_packed_beforehand():
    text = "main (float[m, 40] x) => (float[] y) { y = MatMul(x, w) }"
    compiled = assert_matches_onnxruntime(
        model_from_text(text, weights={"w": floats(1, 1, 40, 70)}), {"x": floats(3, 40)}
    )
    assert len(compiled.dump["kernels"]) == 1 or compiled.device != "cpu"


@pytest.mark.usefixtures("every_level")
@pytest.mark.parametrize(("left", "right"), [("uint8", "int8"), ("int8", "uint8")])
def test_two_quantised_activations(left, right):
    compiled = compile_model(
        f"""main ({left}[h, m, k] a, {right}[h, k, n] b, {left} za, {right} zb) => (int32[] y) {{
            y = MatMulInteger(a, b, za, zb) }}"""
    )
    for heads, rows, depth, columns in [(1, 1, 1, 1), (2, 3, 0, 4), (3, 13, 64, 70), (2, 7, 1603, 19)]:
        a, b = integers(0, 256, heads, rows, depth).astype(left), integers(0, 256, heads, depth, columns).astype(right)
        feeds = {"a": a, "b": b, "za": np.array(7, left), "zb": np.array(100, right)}
        assert_same(compiled.run(feeds), [(a.astype("i") - 7) @ (b.astype("i") - 100)])
    assert_runs(compiled, ["matmul_u8s8"], feeds)


@pytest.mark.parametrize("is_per_column", [False, True])
def test_quantised_weights_and_tables_stay_bytes(is_per_column):
    text = """main (int64[n] ids) => (float[] y) { t = DequantizeLinear(table, s, z) x = Gather(t, ids)
        d = DequantizeLinear(w, s, z) y = MatMul(x, d) }"""
    shape = (300,) * is_per_column
    weights = {"table": integers(-128, 128, 2000, 300, dtype="b"), "w": integers(-128, 128, 300, 300, dtype="b")}
    weights |= {"s": np.asarray(floats(*shape) / 1024), "z": np.asarray(integers(-9, 9, *shape, dtype="b"))}
    feeds = {"ids": integers(0, 2000, 9)}
    compiled = assert_matches_onnxruntime(model_from_text(text, weights=weights), feeds, kernels=["matmul_blocks"])
    assert compiled.device != "cpu" or compiled.dump["weights"]["bytes"] < 1.1 * compiled.source.stat().st_size


@pytest.mark.parametrize(
    ("inputs", "body", "shape", "axis"),
    [
        ("[1, 40, 9, 9]", "c = Conv(x, d) y = BatchNormalization(c, s, s, s, v)", (70, 40, 3, 3), 0),
        ("[3, 5, 100]", "y = MatMul(x, d)", (3, 100, 70), 2),
        ("[400, 5]", "y = MatMul(d, x)", (70, 400), 0),
        ("[5, 70]", "y = MatMul(x, d)", (70, 400), 0),
    ],
)
def test_weights_that_no_kernel_takes_quantised_are_decoded_in_each_run(inputs, body, shape, axis):
    text = f"main (float{inputs} x) => (float[] y) {{ d = DequantizeLinear<axis = {axis}>(w, s, z) {body} }}"
    weights = {"w": integers(-128, 128, *shape, dtype="b"), "s": floats(70) / 1024, "z": integers(-9, 9, 70, dtype="b")}
    model = model_from_text(text, weights=weights | {"v": abs(floats(70)) + 1})
    compiled = assert_matches_onnxruntime(model, {"x": floats(*json.loads(inputs))})
    assert compiled.device != "cpu" or compiled.dump["weights"]["bytes"] < 1.5 * weights["w"].size
