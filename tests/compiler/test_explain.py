"""Each heavy operation says which kernel it got, and why a faster one did not apply."""

import logging
import subprocess

import ml_dtypes
import numpy as np
import pytest

import vmx
from support import BIN, assert_matches_onnxruntime, compile_model, floats, integers, model_from_text
from support.models import as_file

BYTES = integers(-100, 100, 32, 16, dtype=np.int8)
ONE = np.float32(1)


def only_remark(body, inputs="float[n, 32] x", result="float", target="native", **weights):
    model = model_from_text(f"main ({inputs}) => ({result}[] y) {{ {body} }}", 21, weights)
    (remark,) = vmx.explain(model, target=target)
    return remark


def test_a_matmul_names_its_nodes_in_order():
    remark = only_remark(
        "dense = MatMul(x, w) shifted = Add(dense, b) y = Relu(shifted)", w=floats(32, 16), b=floats(16)
    )
    assert remark == vmx.Remark("main", "cpu", ("dense", "shifted", "y"), "matmul", "matmul f32", (), False)


@pytest.mark.parametrize(
    ("body", "result"),
    [
        ("y = MatMulInteger(x, w, zero)", "int32"),
        ("y = QLinearMatMul(x, one, zero, w, one, signed, one, zero)", "uint8"),
        ("a = DequantizeLinear(x, one, zero) b = DequantizeLinear(w, one, signed) y = MatMul(a, b)", "float"),
        ("a = DequantizeLinear(x, one) b = DequantizeLinear(t, one) y = Gemm<transB = 1>(a, b)", "float"),
    ],
)
def test_every_spelling_of_bytes_gets_the_integer_kernel(body, result):
    constants = {"w": BYTES, "t": BYTES.T, "one": ONE, "zero": np.uint8(3), "signed": np.int8(0)}
    assert only_remark(body, "uint8[n, 32] x", result, **constants).kernel == "matmul u8s8"


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, ml_dtypes.int4, ml_dtypes.uint4])
@pytest.mark.parametrize("has_zero", [False, True])
def test_weights_that_are_dequantised_by_blocks_stay_quantised(dtype, has_zero):
    limits = ml_dtypes.iinfo(dtype)
    weights = {"w": integers(limits.min, limits.max + 1, 80, 70, dtype=dtype), "s": floats(3, 70) / 64}
    weights["z"] = integers(limits.min, limits.max + 1, 3, 70, dtype=dtype)
    text = f"""main (float[n, 80] x) => (float[] y) {{
        d = DequantizeLinear<axis = 0, block_size = 32>(w, s{", z" * has_zero}) y = MatMul(x, d) }}"""
    model = model_from_text(text, 21, weights)
    # With 4 bits the activations are rounded to bytes, which loses nothing of these.
    all_feeds = [{"x": integers(-127, 128, rows, 80, dtype="f") / 128} for rows in (1, 13)]
    for feeds in all_feeds:
        feeds["x"][:, ::16] = 127 / 128
    kernel, left = ("matmul_rounding", "bytes") if limits.bits == 4 else ("matmul_blocks", "f32")
    assert_matches_onnxruntime(model, *all_feeds, atol=1e-4, kernels=[kernel])
    assert vmx.explain(model, target="native")[0].kernel == f"matmul of {limits.bits}-bit blocks by {left}"


@pytest.mark.parametrize(
    ("body", "inputs", "reason"),
    [
        (
            "y = MatMulInteger(x, v, z)",
            "uint8[n, 32] x, int8[32, 16] v, uint8[n] z",
            "one scale and zero point for all activations",
        ),
        ("y = MatMulInteger(x, w, z)", "uint8[n, 32] x, uint8[n] z", "one scale and zero point for all activations"),
    ],
)
def test_a_near_miss_of_the_integer_kernel_is_still_tiled(body, inputs, reason):
    remark = only_remark(body, inputs, "int32", w=BYTES)
    assert (remark.kernel, remark.reasons) == ("matmul i32", (f"the integer kernel needs {reason}",))
    assert not remark.is_fallback


@pytest.mark.parametrize(
    ("attributes", "shape", "kernel", "reason"),
    [
        ("pads = [1, 1, 1, 1]", (16, 16, 3, 3), "winograd or conv f32, by the sizes", None),
        ("strides = [2, 2]", (16, 16, 3, 3), "conv f32", "stride"),
        ("group = 1", (16, 16, 1, 1), "conv f32", None),
    ],
)
def test_a_convolution(attributes, shape, kernel, reason):
    text = f"main (float[n, 16, h, v] x) => (float[] y) {{ a = Conv(x, p) y = Conv<{attributes}>(a, w) }}"
    remark = vmx.explain(model_from_text(text, weights={"p": floats(16, 16, 1, 1), "w": floats(*shape)}))[-1]
    assert (remark.operation, remark.kernel) == ("conv", kernel)
    assert [reason in each for each in remark.reasons] == [True] * (reason is not None)


def test_the_parts_of_a_pipeline_each_have_a_remark():
    text = "main (float[n, 8, h, v] x) => (float[] y) { a = Conv(x, p) d = Conv<group = 8>(a, w) y = Conv(d, p) }"
    remarks = vmx.explain(model_from_text(text, weights={"p": floats(8, 8, 1, 1), "w": floats(8, 1, 3, 3)}))
    assert [(each.nodes[0], each.operation, each.kernel) for each in remarks] == [
        ("a", "conv", "conv f32, in a pipeline"),
        ("d", "conv", "window, in a pipeline"),
        ("y", "conv", "conv f32, in a pipeline"),
    ]


def test_a_fall_to_the_general_nest_is_a_warning(tmp_path, caplog):
    text = "main (double[n, 4, t] x) => (double[] y) { y = Conv<group = 4>(x, w) }"
    source = as_file(model_from_text(text, weights={"w": floats(4, 1, 3, dtype="d")}), tmp_path)
    with caplog.at_level(logging.WARNING, "vmx"):
        vmx.load(source)
    assert "window kernel needs float32" in caplog.text
    command = subprocess.run([BIN / "vm-compile", source, "--explain"], capture_output=True, text=True, check=True)
    assert "warning" in command.stderr
    assert str(*vmx.explain(source)) in command.stdout


def test_a_model_is_imported_and_optimised_once_for_two_targets(tmp_path):
    model = model_from_text("main (double[n, 8] x) => (double[] y) { y = MatMul(x, w) }", weights={"w": np.eye(8)})
    compile_model(model, "--target", "native,cuda", "--dump-ir", tmp_path)
    passes = [path.stem.partition("-")[2] for path in tmp_path.glob("*.txt")]
    assert [passes.count(name) for name in ("import", "simplify", "select-kernels", "cuda-select-kernels")] == [1] * 4
    assert "cuda-import" not in passes
    remarks = vmx.explain(model, target="native,cuda")
    assert [(each.device, each.kernel, each.is_fallback) for each in remarks] == [
        ("cpu", "matmul f64", False),
        ("cuda", "matmul float64", False),
    ]
