"""Weights that stay in few bits, and bytes on the integer tensor cores."""

import numpy as np
import pytest

import vmx
from support import (
    DEVICES,
    assert_gives,
    assert_matches_onnxruntime,
    assert_same,
    compile_model,
    floats,
    model_from_text,
)
from support.quantized import NAMES, codes, convolved, in_blocks


@pytest.mark.parametrize("precision", ["fp32", "tf32", "f16"])
@pytest.mark.parametrize("form", [(4, 32, 576, 128, None), (4, 16, 72, 64, "packed"), (8, 128, 800, 17, "packed")])
def test_blocks_stay_packed(form, precision):
    bits, block, depth, columns, _ = form
    all_feeds = [{"x": floats(1, rows, depth)} for rows in (1, 4, 70)]
    flags = ("--target", "cuda", "--precision", precision)
    compiled = assert_matches_onnxruntime(
        in_blocks(*form, 0), *all_feeds, flags=flags, atol=1e-5 if precision == "fp32" else 4e-3
    )
    padded = -(-depth // max(block, 32)) * max(block, 32) * -(-columns // 64) * 64
    assert compiled.dump["weights"]["bytes"] < padded * (bits / 8 + 8 / block) + 1024


@pytest.mark.parametrize(("format", "bits", "error"), [("f16", 16, 6e-4), ("int8", 8.5, 9e-3), ("int4", 6.5, 2.1e-2)])
def test_weights_are_rounded_when_asked(format, bits, error):
    weights = floats(512, 128)
    model = model_from_text("main (float[m, 512] x) => (float[] y) { y = MatMul(x, w) }", weights={"w": weights})
    compiled = compile_model(model, "--target", "cuda", "--weights", format)
    assert compiled.dump["weights"]["bytes"] <= weights.size * bits / 8
    for x in (floats(2, 512), floats(70, 512)):
        assert np.linalg.norm(compiled.run({"x": x})[0] - x @ weights) < error * np.linalg.norm(x @ weights)


@pytest.mark.parametrize(("left", "right"), [(np.uint8, np.int8), (np.int8, np.uint8)])
@pytest.mark.parametrize(("depth", "columns"), [(1600, 64), (37, 130)])
def test_matmul_integer(left, right, depth, columns):
    weights, zeros = codes(right, depth, columns), codes(right, columns)
    text = f"""main ({NAMES[left]}[m, {depth}] x, {NAMES[left]} zero) => (int32[] y) {{
        y = MatMulInteger(x, w, zero, zeros) }}"""
    compiled = compile_model(model_from_text(text, weights={"w": weights, "zeros": zeros}), *DEVICES["cuda"])
    for x in (codes(left, rows, depth) for rows in (1, 70)):
        assert_gives(compiled, {"x": x, "zero": left(5)}, [(x.astype("i") - 5) @ (weights.astype("i") - zeros)])


def test_bytes_are_multiplied_on_the_tensor_cores(driver):
    weights, x = codes(np.int8, 64, 64), codes(np.uint8, 64, 64)
    model = model_from_text("main (uint8[m, 64] x) => (int32[] y) { y = MatMulInteger(x, w) }", weights={"w": weights})
    assert_same(vmx.load(model.SerializeToString(), device="cuda").run([x]), [x.astype("i") @ weights.astype("i")])
    assert driver.count("matrix_products") == 64**3 // (16 * 8 * 32)


@pytest.mark.parametrize("shape", [(70, 32, 3, 3), (16, 3, 3, 3)])
def test_conv_integer(shape):
    weights = codes(np.int8, *shape)
    text = f"main (uint8[n, {shape[1]}, h, v] x) => (int32[] y) {{ y = ConvInteger<pads=[1, 1, 1, 1]>(x, w, zero) }}"
    model = model_from_text(text, weights={"w": weights, "zero": np.uint8(9)})
    x = codes(np.uint8, 2, shape[1], 7, 9)
    assert_gives(
        compile_model(model, *DEVICES["cuda"]), {"x": x}, [convolved(x.astype("i") - 9, weights.astype("i"), 1, 1)]
    )
    assert [remark.kernel for remark in vmx.explain(model, target="cuda")] == ["conv u8s8"]
