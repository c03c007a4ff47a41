"""--precision bf16 on the CPU. A product of rounded operands is held to the exact product of those."""

from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import vmx
from support import Refusal, assert_runs, assert_same, compile_model, floats, integers, model_from_text, run_onnxruntime
from support.levels import LEVELS, cap_level

HAS_BF16 = "avx512_bf16" in Path("/proc/cpuinfo").read_text().split()
TARGET = "native" if HAS_BF16 else "emulated-bf16"
needs_bf16 = pytest.mark.skipif(not HAS_BF16, reason="this CPU lacks AVX512-BF16")


def rounded(array):
    return array.astype(ml_dtypes.bfloat16).astype("f")


def compile_rounded(model, target=TARGET):
    return compile_model(model, "--target", target, "--precision", "bf16")


def error(got, want):
    return np.linalg.norm(got - want) / np.linalg.norm(want)


def projection(weights):
    text = f"main (float[m, {len(weights)}] x) => (float[m, ?] y) {{ y = MatMul(x, w) }}"
    return model_from_text(text, weights={"w": weights})


@pytest.mark.parametrize(("depth", "columns"), [(16, 64), (77, 130), (1601, 19)])
def test_weights_and_activations_are_rounded(depth, columns):
    weights = floats(depth, columns) / depth**0.5
    compiled = compile_rounded(projection(weights))
    for rows in (0, 1, 5, 13, 200):
        x = floats(rows, depth)
        assert_same(compiled.run({"x": x}), [rounded(x) @ rounded(weights)])
    assert "matmul_bf16" in compiled.kernels_run({"x": x})


def test_a_value_that_is_not_finite_spoils_only_its_row():
    x = floats(4, 77)
    x[1, 0], x[2, 76] = np.nan, np.inf
    for target in (TARGET, "x86-64-v2"):
        (y,) = compile_rounded(projection(floats(77, 130)), target).run({"x": x})
        assert np.isfinite(y).all(axis=1).tolist() == np.isfinite(y).any(axis=1).tolist() == [True, False, False, True]


@needs_bf16
def test_the_emulation_gives_the_bits_of_the_instruction():
    model, feeds = projection(floats(300, 70)), {"x": floats(9, 300) * 10.0 ** integers(-6, 6, 9, 300, dtype="f")}
    assert_same(compile_rounded(model, "emulated-bf16").run(feeds), compile_rounded(model).run(feeds), rtol=0, atol=0)


@pytest.mark.parametrize("transposes", [False, True])
def test_a_product_of_two_activations(transposes):
    right, step = ("n, k", "Transpose<perm=[0, 2, 1]>") if transposes else ("k, n", "Identity")
    compiled = compile_rounded(
        f"main (float[b, m, k] x, float[b, {right}] w) => (float[] y) {{ r = {step}(w) y = MatMul(x, r) }}"
    )
    for m, k, n in [(1, 64, 70), (3, 0, 9), (9, 41, 1), (7, 801, 70), (40, 33, 129)]:
        x, w = floats(2, m, k), rounded(floats(2, k, n))
        feeds = {"x": x, "w": w.swapaxes(1, 2) if transposes else w}
        assert_same(compiled.run(feeds), [rounded(x) @ w], atol=1e-4)
    assert "matmul_bf16" in compiled.kernels_run(feeds)


@pytest.mark.parametrize(
    ("channels", "features", "taps", "attributes"),
    [
        (32, 70, 1, ""),
        (17, 24, 3, "<pads=[1, 1, 1, 1]>"),
        (3, 16, 7, "<pads=[3, 3, 3, 3], strides=[2, 2]>"),
        (3, 40, 4, "<strides=[4, 4]>"),
        (3, 16, 3, "<pads=[1, 0, 1, 2], dilations=[2, 2]>"),
        (900, 20, 3, "<pads=[1, 1, 1, 1], strides=[2, 1]>"),
        (36, 32, 3, "<group=2>"),
    ],
)
def test_convolutions(channels, features, taps, attributes):
    weights = floats(features, channels // (2 if "group" in attributes else 1), taps, taps) / (channels**0.5 * taps)
    text = f"main (float[n, {channels}, h, w] x) => (float[] y) {{ y = Conv {attributes} (x, weights) }}"
    compiled = compile_rounded(model_from_text(text, weights={"weights": weights}))
    exact = model_from_text(text, weights={"weights": rounded(weights)}).SerializeToString()
    for x in (floats(1, channels, 9, 7), floats(2, channels, 14, 21)):
        assert_same(compiled.run({"x": x}), run_onnxruntime(exact, {"x": rounded(x)})[0])
    assert "conv_bf16" in compiled.kernels_run({"x": x[:1, :, :9, :7]})


@pytest.mark.parametrize(("channels", "features", "groups"), [(64, 64, 1), (108, 94, 1), (128, 128, 2)])
def test_large_images_go_by_winograds_algorithm(channels, features, groups):
    weights = rounded(floats(features, channels // groups, 3, 3) / 30)
    text = f"main (float[n, {channels}, h, w] x) => (float[] y) {{ y = Conv<pads=[1, 1, 1, 1], group={groups}>(x, k) }}"
    compiled = compile_rounded(model_from_text(text, weights={"k": weights}))
    feeds = {"x": rounded(floats(2, channels, 47, 52))}
    assert_same(compiled.run(feeds), run_onnxruntime(compiled.source, feeds)[0], atol=1e-4)
    assert "conv_winograd" in compiled.kernels_run(feeds)


def test_images_stay_in_16_bits_between_convolutions(tmp_path):
    text = """main (float[n, 32, h, w] x) => (float[] y) {
        a = Conv(x, first)  b = Conv(a, widening)  c = Relu(b)
        d = Conv<group=64, pads=[1, 1, 1, 1]>(c, depthwise)  e = Conv(d, narrowing)  f = Add(a, e)
        g = Concat<axis=1>(a, f)  y = Conv<pads=[1, 1, 1, 1]>(g, last) }"""
    shapes = {"first": (32, 32, 1, 1), "widening": (64, 32, 1, 1), "depthwise": (64, 1, 3, 3)}
    shapes |= {"narrowing": (32, 64, 1, 1), "last": (20, 64, 3, 3)}
    weights = {name: floats(*shape) / np.float32(np.prod(shape[1:]) ** 0.5) for name, shape in shapes.items()}
    compiled, feeds = compile_rounded(model_from_text(text, weights=weights)), {"x": floats(2, 32, 19, 23)}
    assert 1e-4 < error(compiled.run(feeds)[0], run_onnxruntime(compiled.source, feeds)[0][0]) < 8e-3
    assert {"conv_bf16", "pipeline"} <= compiled.kernels_run(feeds)
    # Only the input needs a pass of its own to be rounded, and the output may need one to be transposed.
    assert sum("conv" not in launch["composites"] for launch in compiled.launches) <= 3


def test_a_window_over_shuffled_channels_keeps_its_kernel():
    text = """main (float[1, 32, h, w] x) => (float[] y, float[] z)
        <int64[1] two = {2}, int64[1] four = {4}, int64[3] front = {1, 2, 16}> {
        a = Conv(x, pointwise)  s = Shape(a)  plane = Slice(s, two, four)  split = Concat<axis=0>(front, plane)
        b = Reshape(a, split)  c = Transpose<perm=[0, 2, 1, 3, 4]>(b)  d = Reshape(c, s)
        y = Conv<group=32, pads=[1, 1, 1, 1], strides=[2, 2]>(d, depthwise)  z = Conv(d, pointwise) }"""
    weights = {"pointwise": floats(32, 32, 1, 1), "depthwise": floats(32, 1, 3, 3)}
    compiled, feeds = compile_rounded(model_from_text(text, weights=weights)), {"x": floats(1, 32, 19, 23)}
    assert error(compiled.run(feeds)[0], run_onnxruntime(compiled.source, feeds)[0][0]) < 8e-3
    assert "nest_window" in compiled.kernels_run(feeds)


@pytest.mark.parametrize(("size", "dropout"), [(64, False), (21, False), (40, True)])
def test_attention(size, dropout):
    compiled = compile_rounded(
        f"""main (float[b, n, {size}] q, float[b, t, {size}] k, float[b, t, {size}] v, float[n, t] mask)
            => (float[] y) {{
            turned = Transpose<perm=[0, 2, 1]>(k) products = MatMul(q, turned) scores = Add(products, mask)
            p = Softmax(scores) weights = {"Sqrt" if dropout else "Identity"}(p) y = MatMul(weights, v) }}"""
    )
    for queries, keys in [(1, 40), (5, 1), (30, 77), (150, 301)]:
        q, k, v = floats(2, queries, size) / 4, floats(2, keys, size, seed=1), floats(2, keys, size, seed=2)
        distance = np.arange(queries)[:, None] + max(keys - queries, 0) - np.arange(keys)
        mask = np.where((distance >= 0) & (distance < 70), 0, -np.inf).astype("f")
        feeds = {"q": rounded(q), "k": rounded(k), "v": rounded(v), "mask": mask}
        # Only the weights are left to be rounded, each by at most 2^-8.
        assert error(compiled.run(feeds)[0], run_onnxruntime(compiled.source, feeds)[0][0]) < 2**-8
    assert compiled.kernels_run(feeds) == {"attention_bf16"}
    assert_same(compiled.run(feeds, "--threads", 5), compiled.run(feeds, "--threads", 1), rtol=0, atol=0)


def test_positions_and_spectra_are_not_rounded():
    text = """main (float[n, 1] positions, float[1, 400, 1] wave) => (float[] angles, float[] spectrum) {
        angles = MatMul(positions, rates)  spectrum = DFT(wave) }"""
    model = model_from_text(text, 20, {"rates": floats(1, 32)})
    feeds = {"positions": np.arange(3000, dtype="f")[:, None], "wave": floats(1, 400, 1)}
    assert_same(compile_rounded(model).run(feeds), compile_model(model, "--target", "native").run(feeds), atol=1e-4)


def test_a_bfloat16_model_needs_no_flag():
    weights = floats(64, 70).astype(ml_dtypes.bfloat16)
    text = "main (float[m, 64] x) => (float[] y) { a = Cast<to=16>(x) b = MatMul(a, w) y = Cast<to=1>(b) }"
    compiled, x = compile_model(model_from_text(text, weights={"w": weights}), "--target", TARGET), floats(9, 64)
    assert_same(compiled.run({"x": x}), [rounded(x) @ weights.astype("f")], rtol=2**-8)
    assert "matmul_bf16" in compiled.kernels_run({"x": x})


def test_a_tied_table_is_stored_once():
    table = rounded(floats(200, 70))
    text = "main (int64[n] ids) => (float[] x, float[] y) { x = Gather(table, ids) y = MatMul(x, head) }"
    compiled = compile_rounded(model_from_text(text, weights={"table": table, "head": table.T}))
    ids = integers(0, 200, 50)
    assert_same(compiled.run({"ids": ids}), [table[ids], table[ids] @ table.T], atol=1e-4)
    assert compiled.dump["weights"]["bytes"] == 256 * 70 * 2


@pytest.fixture(scope="module")
def portable():
    weights = floats(333, 130) * 10.0 ** integers(-9, 9, 1, 130, dtype="f")
    weights[:, 0], weights[:, 1] = 1, 0
    return weights, compile_rounded(projection(weights), "portable")


@pytest.mark.parametrize("level", LEVELS)
def test_other_cpus_take_int16_from_the_same_file(portable, level, monkeypatch):
    cap_level(level, monkeypatch)
    weights, compiled = portable
    x = floats(50, 333) * 10.0 ** integers(-20, 20, 50, 1, dtype="f")
    x[0], x[1], x[2] = 1, 0, np.arange(333) == 5  # the largest sum, no scale, and the largest code
    (got,) = compiled.run({"x": x})
    lengths = np.outer(np.linalg.norm(x.astype("d"), axis=1), np.linalg.norm(weights.astype("d"), axis=0))
    errors = np.abs(got - x.astype("d") @ weights)
    assert np.all(errors <= 333**0.5 / 32766 * lengths)  # each code is off by at most a half
    assert np.mean(errors[3:, 2:] / lengths[3:, 2:]) < 2e-5
    assert "matmul_i16" in compiled.kernels_run({"x": x})


@needs_bf16
def test_a_cpu_with_bfloat16_takes_that_from_the_same_file(portable, monkeypatch):
    assert "matmul_bf16" in portable[1].kernels_run({"x": floats(3, 333)})
    compiled = compile_rounded(projection(floats(64, 64)), "x86-64-v4+bf16")
    monkeypatch.setenv("VMX_CPU_LEVEL", "x86-64-v4")
    with pytest.raises(Refusal, match=r"has code for x86-64-v4\+bf16"):
        compiled.run({"x": floats(1, 64)})


def test_pointwise_convolutions_take_int16_and_others_stay_exact():
    text = "main (float[n, 65, h, w] x) => (float[] y, float[] z) { y = Conv(x, points) z = Conv(x, squares) }"
    model = model_from_text(text, weights={"points": floats(130, 65, 1, 1), "squares": floats(130, 65, 2, 2)})
    compiled, feeds = compile_rounded(model, "x86-64-v2"), {"x": floats(2, 65, 5, 7)}
    errors = list(map(error, compiled.run(feeds), run_onnxruntime(compiled.source, feeds)[0]))
    assert errors[0] < 2e-4
    assert errors[1] < 1e-6
    assert_runs(compiled, ["conv_i16", "conv"], feeds)
    for remark in vmx.explain(compiled.source, target="x86-64-v2", precision="bf16"):
        assert remark.operation != "conv" or any("AVX512-BF16" in reason for reason in remark.reasons)


def test_a_window_reads_bfloat16():
    text = """main (float[n, 8, h, w] x) => (float[] y) {
        a = Cast<to=16>(x) b = Cast<to=1>(a) y = Conv<group=8, pads=[1, 1, 1, 1]>(b, filters) }"""
    compiled = compile_model(model_from_text(text, weights={"filters": floats(8, 1, 3, 3)}), "--target", "native")
    feeds = {"x": floats(2, 8, 9, 37)}
    assert_same(compiled.run(feeds), run_onnxruntime(compiled.source, feeds)[0])
    assert "nest_window" in compiled.kernels_run(feeds)
