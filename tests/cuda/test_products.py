"""Products, convolutions and attention, at sizes that reach each of their kernels."""

import os
import sys

import numpy as np
import pytest

import vmx
from support import (
    ROOT,
    assert_gives,
    assert_matches_onnxruntime,
    assert_same,
    call,
    compile_model,
    floats,
    model_from_text,
    run_onnxruntime,
)
from support.recording import IS_RECORDING
from tests.cuda import standin

PRECISIONS = ["fp32", "tf32", "f16", "bf16"]


def flags(precision):
    return ("--target", "cuda", "--precision", precision)


def eighths(*shape, seed=0):
    """Every precision holds these exactly, and float32 their sums of products: so a result may not differ at all."""
    return np.round(floats(*shape, seed=seed) * 8) / 8


def assert_exact(model, precision, *all_feeds):
    return assert_matches_onnxruntime(model, *all_feeds, flags=flags(precision), rtol=0, atol=0)


def projection(depth, columns, tail="y = Relu(b)", dtype="float"):
    text = f"main ({dtype}[m, {depth}] x) => ({dtype}[m, {columns}] y) {{ a = MatMul(x, w) b = Add(a, bias) {tail} }}"
    kind = np.float16 if dtype == "float16" else np.float32
    return model_from_text(
        text, weights={"w": eighths(depth, columns).astype(kind), "bias": eighths(columns).astype(kind)}
    )


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize(("depth", "columns"), [(64, 96), (1100, 40), (77, 131), (5, 70), (2100, 2)])
def test_weights(precision, depth, columns):
    assert_exact(projection(depth, columns), precision, *({"x": eighths(m, depth)} for m in (0, 1, 3, 5, 67)))


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize(("rows", "columns"), [(330, 380), (1100, 24)])
def test_large_tiles(precision, rows, columns, monkeypatch):
    monkeypatch.setenv("STANDIN_PROCESSORS", "8")
    feeds = {"x": eighths(rows if standin.IS_IN_USE and not IS_RECORDING else 20 * rows, 40)}
    assert "matmul_large" in assert_exact(projection(40, columns), precision, feeds).kernels_run(feeds)


@pytest.mark.parametrize("precision", ["fp32", "tf32"])
@pytest.mark.parametrize("transposes", [False, True])
def test_two_inputs(precision, transposes):
    right = "float[b, n, k] z" if transposes else "float[b, k, n] z"
    step = "Transpose<perm=[0, 2, 1]>" if transposes else "Identity"
    model = f"main (float[b, m, k] x, {right}) => (float[b, m, n] y) {{ t = {step}(z) y = MatMul(x, t) }}"
    shapes = [(2, 70, 48, 72), (3, 9, 17, 5), (1, 2, 1500, 33), (1, 6, 600, 8), (2, 7, 0, 4)]
    feeds = [
        {"x": eighths(b, m, k), "z": eighths(b, *((n, k) if transposes else (k, n)), seed=1)} for b, m, k, n in shapes
    ]
    assert_exact(model, precision, *feeds)


@pytest.mark.parametrize(("precision", "bits"), [("fp32", 24), ("tf32", 11), ("f16", 11), ("bf16", 8)])
def test_operands_are_rounded_to_nearest(precision, bits):
    model = model_from_text(
        "main (float[m, 64] x) => (float[m, 64] y) { y = MatMul(x, w) }", weights={"w": np.eye(64, dtype="f")}
    )
    x = np.random.default_rng(0).uniform(1, 2, (9, 64)).astype("f")
    unit = np.float32(2.0 ** (1 - bits))
    assert_gives(compile_model(model, *flags(precision)), {"x": x}, [np.round(x / unit) * unit], rtol=0, atol=0)


def test_a_model_in_16_bits_keeps_its_weights_so():
    compiled = assert_matches_onnxruntime(
        projection(256, 512, dtype="float16"),
        {"x": eighths(20, 256).astype("e")},
        flags=flags("tf32"),
        rtol=1e-3,
        atol=0.04,
    )
    assert compiled.dump["weights"]["bytes"] < 256 * 512 * 2.1


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize(
    ("attributes", "weights", "images"),
    [
        ("pads=[1, 1, 1, 1]", (24, 16, 3, 3), [(2, 16, 9, 11), (1, 16, 1, 1)]),
        ("pads=[3, 3, 3, 3], strides=[2, 2]", (70, 3, 7, 7), [(1, 3, 21, 17)]),
        ("pads=[2, 0, 1, 3], dilations=[2, 3], group=2", (40, 8, 2, 3), [(3, 16, 7, 8)]),
        ("strides=[2, 2]", (32, 600, 1, 1), [(1, 600, 5, 6)]),
        ("pads=[2, 2]", (20, 12, 5), [(2, 12, 75)]),
    ],
)
def test_convolution(precision, attributes, weights, images):
    sizes = ", ".join(["h", "w"][: len(weights) - 2])
    text = f"""main (float[n, {images[0][1]}, {sizes}] x) => (float[] y) {{
        r = Relu(x) c = Conv<{attributes}>(r, weights, bias) y = Relu(c) }}"""
    model = model_from_text(text, weights={"weights": eighths(*weights), "bias": eighths(weights[0])})
    assert_exact(model, precision, *({"x": eighths(*shape)} for shape in images))


def attention(depth):
    return f"""main (float[b, 2, q, {depth}] query, float[b, 2, {depth}, k] key, float[b, 2, k, {depth}] value,
                    float[b, 1, q, k] mask) => (float[b, 2, q, {depth}] y) <float scale = {{0.125}}> {{
        a = MatMul(query, key) c = Mul(a, scale) d = Add(c, mask) p = Softmax(d) y = MatMul(p, value) }}"""


# The weights of the values are rounded, each by at most half a unit in its last place.
@pytest.mark.parametrize(("precision", "bits"), [("fp32", 19), ("tf32", 11), ("f16", 11), ("bf16", 8)])
@pytest.mark.parametrize("depth", [64, 26, 128, 256])
def test_attention(precision, bits, depth):
    all_feeds = [
        {
            "query": eighths(b, 2, q, depth),
            "key": eighths(b, 2, depth, k, seed=1),
            "value": eighths(b, 2, k, depth, seed=2),
            "mask": np.where(np.tri(q, k, k - q), 0, -np.inf).astype("f") + np.zeros((b, 1, 1, 1), "f"),
        }
        for b, q, k in [(1, 1, 700), (2, 3, 5), (1, 70, 135)]
    ]
    largest = max(np.abs(feeds["value"]).max() for feeds in all_feeds)
    compiled = assert_matches_onnxruntime(
        attention(depth), *all_feeds, flags=flags(precision), rtol=0, atol=largest * 2.0**-bits
    )
    assert compiled.composites.count("attention") == len(compiled.launches)


def test_attention_skips_the_keys_that_a_mask_hides(driver):
    compiled = compile_model(attention(16), *flags("tf32"))
    model, products = vmx.load(compiled.path, device="cuda"), {}
    seen = np.tri(256, dtype=bool)
    masks = {
        "none": seen | True,
        "causal": seen,
        "band": seen & ~np.tri(256, k=-9, dtype=bool),
        "blind": np.tri(256, k=-70),
    }
    for name, mask in masks.items():
        feeds = {
            "query": eighths(1, 2, 256, 16),
            "key": eighths(1, 2, 16, 256),
            "value": eighths(1, 2, 256, 16, seed=1),
        }
        feeds["mask"] = np.where(mask, 0, np.finfo("f").min).astype("f")[None, None]
        driver.reset()
        assert_same(model.run(feeds), run_onnxruntime(compiled.source, feeds)[0], rtol=0, atol=2e-3)
        products[name] = driver.count("matrix_products")
    assert products["causal"] == products["none"] * 10 // 16
    assert products["band"] < products["none"] // 2


@pytest.mark.parametrize(
    ("tail", "kernels"),
    [("y = Add(b, x)", {"cublasLt"}), ("c = Add(b, x) y = Relu(c)", {"cublasLt", "matmul_epilogue"})],
    ids=["residual", "activation"],
)
def test_an_epilogue_does_not_keep_a_product_from_the_library(tail, kernels):
    feeds = {"x": eighths(1024, 1024)}
    ran = assert_exact(projection(1024, 1024, tail), "tf32", feeds).kernels_run(feeds)
    assert ran == kernels


@pytest.mark.usefixtures("driver")
def test_a_library_that_pip_installed_is_found(tmp_path):
    (tmp_path / "nvidia/cublas/lib").mkdir(parents=True)
    (tmp_path / "nvidia/cublas/lib/libcublasLt.so.12").symlink_to(standin.LIBRARY)
    compiled = compile_model(projection(1024, 1024), *flags("tf32"))
    script = """import sys, numpy, vmx
from tests.cuda import standin
vmx.load(sys.argv[1], device="cuda").run([numpy.ones((1024, 1024), "f")])
print(standin.count("cublasLtMatmul"))"""
    environment = {name: value for name, value in os.environ.items() if name != "VMX_CUBLASLT"}
    assert (
        call(sys.executable, "-c", script, compiled.path, env=environment | {"PYTHONPATH": f"{tmp_path}:{ROOT}"})
        == "1\n"
    )


@pytest.mark.parametrize("precision", [pytest.param("tf32", marks=pytest.mark.full), "f16"])
def test_a_large_product_goes_to_the_library(precision, tmp_path, monkeypatch):
    model = projection(1024, 1024, tail="y = Identity(b)")
    compiled = assert_exact(model, precision, {"x": eighths(1030, 1024)})

    def kernels(rows):
        report = compiled.report("--dim", f"m={rows}", "--profile", "--trace", tmp_path / "trace.json")
        return [entry["kernel"] for entry in report["profile"]]

    assert "cublasLt" in kernels(1030)
    assert "cublasLt" not in kernels(8)
    if precision == "tf32" and standin.IS_IN_USE:
        monkeypatch.setenv("STANDIN_DECLINES_GEMMS", "1")
        assert "cublasLt" not in kernels(1030)
    if precision == "f16":
        monkeypatch.setenv("VMX_CUBLASLT", "")
        assert "cublasLt" not in kernels(1030)
