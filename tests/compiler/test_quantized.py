"""Weights in fewer than 32 bits, on every x86-64 level."""

import ml_dtypes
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
from support.quantized import NAMES, codes, convolved, in_blocks

pytestmark = pytest.mark.usefixtures("every_level")
ROWS = (0, 1, 2, 3, 5, 13, 101, 200)


def projection(weights):
    text = f"main (float[m, {len(weights)}] x) => (float[m, ?] y) {{ a = MatMul(x, w) y = Relu(a) }}"
    return model_from_text(text, weights={"w": weights})


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_weights_that_fit_16_bits_give_the_same_results(dtype):
    weights = (floats(401, 130) * 10.0 ** integers(-7, 1, 401, 130)).astype(dtype).astype("f")
    wide = np.pad(weights, [(0, 0), (0, 1)], constant_values=np.float32(1 / 3))
    narrow, whole = compile_model(projection(weights)), compile_model(projection(wide))
    share = 0.51 if narrow.device == "cpu" else 1  # on CUDA, float32 goes to the tensor cores without decoding
    assert narrow.dump["weights"]["bytes"] < share * whole.dump["weights"]["bytes"]
    for rows in ROWS:
        feeds = {"x": floats(rows, 401)}
        assert_same(narrow.run(feeds), [whole.run(feeds)[0][:, :-1]], rtol=0, atol=0)
    assert_runs(narrow, ["matmul_f32f16" if dtype == np.float16 else "matmul_f32bf16"], feeds)


@pytest.mark.parametrize("misfit", [2.0**-25 * 1.5, 65536 + 64, 1 + 2.0**-11])
def test_one_weight_that_does_not_fit_keeps_all_wide(misfit):
    weights = floats(64, 64).astype("e").astype("f")
    weights[-1, -1] = misfit * (1 + 2.0**-9)
    assert_same(compile_model(projection(weights)).run({"x": np.eye(64, dtype="f")}), [weights.clip(0)], rtol=0, atol=0)


@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16])
def test_a_tied_table_is_stored_once(dtype):
    table = floats(200, 70).astype(dtype).astype("f")
    text = "main (int64[b, n] ids) => (float[b, n, 200] y) { x = Gather(table, ids) y = MatMul(x, head) }"
    feeds = {"ids": integers(-200, 200, 3, 50)}
    compiled = assert_matches_onnxruntime(model_from_text(text, weights={"table": table, "head": table.T}), feeds)
    in_panels = 256 * 70 * np.dtype(dtype).itemsize
    assert compiled.dump["weights"]["bytes"] == (in_panels if compiled.device == "cpu" else table.nbytes)
    other = table.T.copy()
    other[-1, -1] += 1
    assert_matches_onnxruntime(model_from_text(text, weights={"table": table, "head": other}), feeds)


@pytest.mark.parametrize(
    ("format", "depth", "columns", "bits", "error"),
    [
        ("f16", 500, 128, 16, 3e-4),
        ("int8", 500, 128, 8.5, 9e-3),
        ("int4", 500, 128, 6.5, 2.1e-2),
        ("int4", 120, 256, 5.5, 4.2e-2),
        ("int4", 1024, 1024, 4.5, 8.4e-2),
    ],
)
def test_weights_are_rounded_when_asked(format, depth, columns, bits, error):
    """The errors are those of rounding normally distributed numbers to the format, as root mean squares."""
    weights = floats(depth, columns)
    weights[:64, :3] = 0
    compiled = compile_model(projection(weights), "--weights", format)
    assert compiled.dump["weights"]["bytes"] <= -(-depth // 32) * 32 * columns * bits / 8
    x = floats(150, depth)
    (got,), want = compiled.run({"x": x}), (x @ weights).clip(0)
    assert np.linalg.norm(got - want) < error * np.linalg.norm(want)
    assert_same(compiled.run({"x": x[:1]}), [got[:1]])
    assert_runs(compiled, ["matmul_f32f16" if format == "f16" else "matmul_rounding"], {"x": x})


@pytest.mark.parametrize(
    ("depth", "columns"), [(512, 128), (128, 256), (1024, 1024)], ids=["6 bits", "5 bits", "4 bits"]
)
def test_sums_of_the_largest_codes_do_not_overflow(depth, columns):
    """Blocks of weights of one size and either sign, times activations of one size."""
    weights = np.ones((depth, columns), "f") * np.resize(np.float32([1, -1]), columns)
    weights[::32] *= -1
    x = np.ones((7, depth), "f") * np.resize(np.float32([1, -1]), (7, 1))
    compiled = compile_model(projection(weights), "--weights", "int4")
    assert_same(compiled.run({"x": x}), [(x @ weights).clip(0)], rtol=0.15)


@pytest.mark.parametrize(("format", "bits", "error"), [("int8", 8.5, 6e-3), ("int4", 6.5, 2.1e-2)])
def test_a_tied_table_is_rounded_with_its_matmul(format, bits, error):
    table, ids = floats(1024, 64), integers(-1024, 1024, 3, 50)
    text = "main (int64[b, n] ids) => (float[] x, float[] y) { x = Gather(table, ids) y = MatMul(x, head) }"
    compiled = compile_model(model_from_text(text, weights={"table": table, "head": table.T}), "--weights", format)
    assert compiled.dump["weights"]["bytes"] < 1.02 * table.size * bits / 8
    assert np.linalg.norm(compiled.run({"ids": ids})[0] - table[ids]) < error * np.linalg.norm(table[ids])


BLOCKS = [(4, 32, 576, 130, None), (4, 16, 72, 64, "packed"), (8, 128, 800, 17, "packed"), (8, 32, 64, 70, None)]


@pytest.mark.parametrize("form", [*BLOCKS, (4, 256, 300, 20, "floats"), (2, 32, 96, 20, None)])
def test_matmul_n_bits(form):
    all_feeds = [{"x": floats(1, rows, form[2])} for rows in ROWS[1:]]
    assert_matches_onnxruntime(in_blocks(*form, 0), *all_feeds, kernels=["matmul_blocks"] * (form in BLOCKS))


@pytest.mark.parametrize("form", BLOCKS)
def test_matmul_n_bits_that_rounds_its_input(form):
    """Rounding loses nothing of whole numbers, if the largest of each block is 127."""
    exact, rounding = compile_model(in_blocks(*form, 0)), compile_model(in_blocks(*form, 4))
    for rows in ROWS:
        x = integers(-127, 128, 2, rows, form[2], dtype="f")
        x[..., ::16] = 127
        x[:, 1:2] = 0
        x[:, 2:3, 5] = np.nan
        assert_same(rounding.run({"x": x / 128}), exact.run({"x": x / 128}))
    assert_runs(rounding, ["matmul_rounding"], {"x": x})


@pytest.mark.parametrize("left", NAMES)
@pytest.mark.parametrize("right", NAMES)
@pytest.mark.parametrize(("depth", "columns", "has_zeros"), [(1600, 70, False), (37, 130, True)])
def test_matmul_integer_is_exact(left, right, depth, columns, has_zeros):
    weights, zeros = codes(right, depth, columns), codes(right, columns) * has_zeros
    text = f"""main ({NAMES[left]}[m, {depth}] x, {NAMES[left]} zero) => (int32[m, {columns}] y) {{
        y = MatMulInteger(x, w, zero, zeros) }}"""
    compiled = compile_model(model_from_text(text, weights={"w": weights, "zeros": zeros}))
    for rows in ROWS:
        x = codes(left, rows, depth)
        want = (x.astype("i") - 5) @ (weights.astype("i") - zeros)
        assert_same(compiled.run({"x": x, "zero": left(5)}), [want])
    assert_runs(compiled, ["matmul_u8s8"], {"x": x, "zero": left(5)})


def bytes_near_saturation(*shape):
    """Pairs along the last axis that add up to 256, the most whose products with -128 fit 16 bits; then the same with
    one pair of 257, at the start, at the end and in between."""
    firsts = integers(1, 255, *shape[:-1], shape[-1] // 2)
    pairs = np.stack([firsts, 256 - firsts], -1).reshape(shape).astype(np.uint8)
    yield pairs
    for pair in [0, firsts.size - 1, *integers(0, firsts.size, 20)]:
        raised = pairs.copy()
        raised.flat[2 * pair] += 1
        yield raised


def extreme_weights(*shape):
    """Two in three are -128, so that many pairs are."""
    return np.where(integers(0, 3, *shape) == 0, 127, -128).astype(np.int8)


@pytest.mark.parametrize("depth", [12, 76, 1700])
def test_matmul_integer_on_the_edge_of_saturation(depth):
    weights = extreme_weights(depth, 70)
    text = f"main (uint8[m, {depth}] x) => (int32[m, 70] y) {{ y = MatMulInteger(x, w) }}"
    compiled = compile_model(model_from_text(text, weights={"w": weights}))
    for rows in (1, 4, 29):
        for x in bytes_near_saturation(rows, depth):
            assert_same(compiled.run({"x": x}), [x.astype("i") @ weights.astype("i")])
    assert_runs(compiled, ["matmul_u8s8"], {"x": x})


@pytest.mark.parametrize("columns", [1, 64, 65])
@pytest.mark.parametrize("is_per_column", [False, True])
def test_constant_zero_points_keep_the_integer_kernel(columns, is_per_column):
    weights, zero = codes(np.int8, 40, columns), codes(np.int8, *[columns] * is_per_column, seed=1)
    text = "main (uint8[m, 40] x) => (int32[] y) { y = MatMulInteger(x, w, seven, zero) }"
    compiled = compile_model(model_from_text(text, weights={"w": weights, "seven": np.uint8(7), "zero": zero}))
    x = codes(np.uint8, 9, 40)
    assert_same(compiled.run({"x": x}), [(x.astype("i") - 7) @ (weights.astype("i") - zero)])
    assert_runs(compiled, ["matmul_u8s8"], {"x": x})


@pytest.mark.parametrize(
    ("left", "zero", "right", "weight_zero", "shape", "stride", "groups"),
    [
        (np.uint8, 0, np.int8, 0, (70, 32, 3, 3), 1, 1),
        (np.uint8, 9, np.int8, 0, (16, 3, 3, 3), 2, 1),
        (np.int8, -3, np.uint8, 100, (24, 8, 2, 3), 2, 2),
        (np.uint8, 7, np.uint8, 128, (8, 2100, 1, 1), 1, 1),
        (np.uint8, 7, np.int8, 1, (8, 8, 1, 1), 1, 1),
        (np.uint8, 7, np.int8, 1, (6, 1, 3, 3), 1, 6),
    ],
)
def test_conv_integer_is_exact(left, zero, right, weight_zero, shape, stride, groups):
    channels, weights = shape[1] * groups, codes(right, *shape)
    text = f"""main ({NAMES[left]}[n, {channels}, h, w] x) => (int32[] y) {{
        y = ConvInteger<pads=[1, 1, 1, 1], strides=[{stride}, {stride}], group={groups}>(
          x, weights, zero, weight_zero) }}"""
    constants = {"weights": weights, "zero": left(zero), "weight_zero": right(weight_zero)}
    compiled = compile_model(model_from_text(text, weights=constants))
    for batch, *size in [(1, 1, 1), (2, 7, 23)]:
        x = codes(left, batch, channels, *size)
        want = convolved(x.astype("i") - zero, weights.astype("i") - weight_zero, stride, groups)
        assert_same(compiled.run({"x": x}), [want])
    assert_runs(compiled, ["conv_u8s8" if shape[1] > 1 else "nest_window"], {"x": x})


@pytest.mark.parametrize("shape", [(70, 48, 3, 3), (20, 44, 3, 3), (16, 2112, 1, 1)])
def test_conv_integer_on_the_edge_of_saturation(shape):
    weights = extreme_weights(*shape)
    text = f"main (uint8[n, {shape[1]}, h, w] x) => (int32[] y) {{ y = ConvInteger<pads=[1, 1, 1, 1]>(x, weights) }}"
    compiled = compile_model(model_from_text(text, weights={"weights": weights}))
    for pixels in bytes_near_saturation(1, 3, 7, shape[1]):
        x = pixels.transpose(0, 3, 1, 2).copy()
        assert_same(compiled.run({"x": x}), [convolved(x.astype("i"), weights.astype("i"), 1, 1)])
    assert_runs(compiled, ["conv_u8s8"], {"x": x})


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int8])
def test_weights_too_large_for_the_cache(dtype):
    """Their kernels differ by the number of rows. Small integers make every sum exact."""
    depth, columns = 2052, 2100
    weights = integers(-100, 100, depth, columns)
    if dtype == np.float32:
        weights[0, 0] = 2**16 + 1  # fits no narrower type
    left, result, op = ("uint8", "int32", "MatMulInteger") if dtype == np.int8 else ("float", "float", "MatMul")
    text = f"main ({left}[m, {depth}] x) => ({result}[m, {columns}] y) {{ y = {op}(x, w) }}"
    compiled = compile_model(model_from_text(text, weights={"w": weights.astype("b" if dtype == np.int8 else "f")}))
    for rows in (1, 2, 4, 7, 13, 25):
        x = integers(0, 256 if dtype == np.int8 else 50, rows, depth)
        given, want = (np.uint8, np.int32) if dtype == np.int8 else (np.float32, np.float32)
        assert_same(compiled.run({"x": x.astype(given)}), [(x.astype("d") @ weights).astype(want)], rtol=0, atol=0)
    kernel = {np.float32: "matmul", np.float16: "matmul_f32bf16", np.int8: "matmul_u8s8"}[dtype]
    assert_runs(compiled, [kernel], {"x": x.astype(given)})


@pytest.mark.parametrize(
    ("step", "inputs", "shape"),
    [("Conv<pads=[1, 1, 1, 1]>", (2, 32, 5, 6), (64, 32, 3, 3)), ("Gemm<transB=1>", (9, 300), (64, 300))],
)
def test_dequantised_operands_stay_bytes(step, inputs, shape):
    """With scales that are powers of two, nothing is rounded but the results."""
    weights = {"codes": integers(-127, 128, *shape, dtype="b"), "scales": 2 ** integers(-12, -9, 64, dtype="f")}
    weights |= {
        "zeros": np.zeros(64, "b"),
        "scale": np.float32(1 / 16),
        "zero": np.uint8(120),
        "bias": integers(-9, 9, 64, dtype="f"),
    }
    text = f"""main (float{list(inputs)} x) => (uint8[] y) {{
        q = QuantizeLinear(x, scale, zero) a = DequantizeLinear(q, scale, zero)
        w = DequantizeLinear<axis=0>(codes, scales, zeros) b = {step}(a, w, bias)
        y = QuantizeLinear(b, scale, zero) }}"""
    kernels = ["conv_u8s8" if len(shape) > 2 else "matmul_u8s8"]
    compiled = assert_matches_onnxruntime(
        model_from_text(text, weights=weights), {"x": floats(*inputs)}, kernels=kernels
    )
    assert compiled.dump["weights"]["bytes"] < 1.2 * weights["codes"].size


def test_dynamic_quantisation():
    text = """main (float[b, m, 96] x) => (float[b, m, 80] y) {
        q, scale, zero = DynamicQuantizeLinear(x) sums = MatMulInteger(q, w, zero)
        floats = Cast<to=1>(sums) y = Mul(floats, scale) }"""
    model = model_from_text(text, weights={"w": integers(-63, 64, 96, 80, dtype="b")})
    assert_matches_onnxruntime(model, *({"x": floats(2, rows, 96)} for rows in (1, 9, 700)))
