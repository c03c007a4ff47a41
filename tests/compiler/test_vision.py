"""The tuned convolutions and the layout around them, on every x86-64 level."""

import numpy as np
import pytest

from benchmarks.catalogue.detector import detector
from support import assert_matches_onnxruntime, compile_model, floats, model_from_text, networks, run_onnxruntime

pytestmark = pytest.mark.usefixtures("every_level")


def layer(channels, features, size, attributes):
    """The step before it gives the convolution an image whose channels come last."""
    w = networks.Weights()
    weights = w.new(features, channels, size, size, fan_in=channels * size * size)
    text = f"""main (float[n, {channels}, h, w] x) => (float[] y) {{
        a = Relu(x) b = Conv<{attributes}>(a, {weights}, {w.new(features)}) y = Relu(b) }}"""
    return model_from_text(text, weights=w)


IMAGES = [(1, 1, 1), (1, 3, 2), (3, 7, 9), (1, 30, 41)]


@pytest.mark.parametrize(
    ("channels", "features", "size", "attributes"),
    [
        (3, 20, 7, "pads=[3, 3, 3, 3], strides=[2, 2]"),
        (600, 70, 1, "strides=[1, 2]"),
        (67, 130, 3, "pads=[2, 2, 2, 2], dilations=[2, 2]"),
        (8, 8, 3, "pads=[1, 1, 1, 1]"),
        (44, 81, 3, "pads=[2, 0, 1, 3]"),
        (160, 96, 3, "pads=[1, 1, 1, 1]"),
    ],
)
@pytest.mark.parametrize("threads", [pytest.param(1, marks=pytest.mark.full), 3])
def test_dense(channels, features, size, attributes, threads):
    all_feeds = [{"x": floats(n, channels, h, w)} for n, h, w in IMAGES]
    kernels = ["conv_winograd", "conv"] if channels in (44, 160) else ["conv"]
    model = layer(channels, features, size, attributes)
    assert_matches_onnxruntime(model, *all_feeds, run_flags=("--threads", threads), kernels=kernels)


@pytest.mark.parametrize(("size", "stride"), [(3, 1), (3, 2), (5, 1)])
def test_depthwise_between_pointwise(size, stride):
    w = networks.Weights()
    text = f"""main (float[n, 12, h, w] x) => (float[] y) <float low = {{0}}, float high = {{6}}> {{
        {w.conv("x", "a", 12, 72, 1)} b = Clip(a, low, high)
        c = Conv<group=72, pads={[size // 2] * 4}, strides={[stride] * 2}>(
          b, {w.new(72, 1, size, size, fan_in=size * size)})
        d = Clip(c, low, high) {w.conv("d", "y", 72, 20, 1)} }}"""
    all_feeds = [{"x": floats(n, 12, h, w)} for n, h, w in [*IMAGES, (2, 75, 130)]]
    compiled = assert_matches_onnxruntime(
        model_from_text(text, weights=w), *all_feeds, run_flags=("--threads", 3), kernels=["pipeline"]
    )
    is_pipeline = any(launch["composites"] == ["conv"] * 3 for launch in compiled.launches)
    assert is_pipeline == (compiled.device == "cpu")


@pytest.mark.parametrize(
    "window",
    [
        "MaxPool<kernel_shape=[3, 3], strides=[2, 2], pads=[1, 1, 1, 1]>(a)",
        "AveragePool<kernel_shape=[2, 2], strides=[7, 3], pads=[1, 1, 1, 1]>(a)",
        "Conv<group=16, dilations=[3, 2], pads=[9, 4, 11, 0]>(a, taps)",
    ],
)
@pytest.mark.parametrize("flags", [(), ("--dim", "n=1")])
def test_windows_of_any_reach_between_convolutions(window, flags):
    w = networks.Weights(taps=floats(16, 1, 3, 3))
    text = f"""main (float[n, 3, h, w] x) => (float[] y) {{
        {w.conv("x", "a", 3, 16, 3, 2)} b = {window} {w.conv("b", "y", 16, 5, 1)} }}"""
    shapes = [(1, 3, 5, 4), (1, 3, 150, 33), (1 if flags else 5, 3, 9, 700)]
    assert_matches_onnxruntime(
        model_from_text(text, weights=w),
        *({"x": floats(*shape)} for shape in shapes),
        flags=flags,
        kernels=["pipeline"],
    )


def test_winograd_is_chosen_by_size_and_its_error_is_bounded():
    model, feeds = layer(128, 64, 3, "pads=[1, 1, 1, 1]"), {"x": floats(1, 128, 40, 40)}
    fast, direct = (
        compile_model(model, "--target", "native"),
        compile_model(model, "--target", "native", "--no-winograd"),
    )
    assert "conv_winograd" in fast.kernels_run(feeds)
    assert "conv_winograd" not in fast.kernels_run({"x": floats(1, 128, 1, 1)})
    assert "winograd" not in " ".join(direct.dump["kernels"])
    ((want,),) = run_onnxruntime(fast.source, feeds)
    assert np.abs(fast.run(feeds)[0] - want).max() < 5e-6 * want.max()


def test_batch_norm_bias_and_residual_join_the_convolution():
    w = networks.Weights(spread=1 + floats(16) ** 2)
    text = f"""main (float[n, 3, h, w] x) => (float[] y) {{
        {w.conv("x", "a", 3, 16, 3)} {w.conv("a", "b", 16, 16, 3)}
        c = BatchNormalization(b, {w.new(16)}, {w.new(16)}, {w.new(16)}, spread)
        d = Add(c, a) e = Relu(d) y = GlobalAveragePool(e) }}"""
    compiled = assert_matches_onnxruntime(model_from_text(text, weights=w), {"x": floats(2, 3, 9, 14)})
    assert len(compiled.launches) == 3 + (compiled.device == "cuda")  # which pads the input's channels


def test_a_residual_network_never_changes_its_layout():
    compiled = assert_matches_onnxruntime(networks.resnet(), {"images": floats(2, 3, 45, 38)})
    # The padded copy of the input, the last pool and the classifier. The CPU has the first pool in a pipeline.
    others = 3 if compiled.device == "cpu" else 4
    assert len(compiled.launches) == compiled.composites.count("conv") + others


def test_a_detector():
    assert_matches_onnxruntime(detector(8, 5), {"images": floats(2, 3, 64, 96)}, atol=1e-3, kernels=["conv"])


def test_the_parts_of_a_concat_are_written_in_place():
    w = networks.Weights()
    text = f"""main (float[n, 3, h, w] x) => (float[] y) <int64[2] halves = {{16, 16}}> {{
        {w.conv("x", "a", 3, 32, 3)} b, c = Split<axis=1>(a, halves) {w.conv("c", "d", 16, 16, 3)} e = Add(c, d)
        f = Concat<axis=1>(b, c, e) {w.conv("f", "g", 48, 8, 1)} y = GlobalMaxPool(g) }}"""
    compiled = assert_matches_onnxruntime(model_from_text(text, weights=w), {"x": floats(2, 3, 9, 14)})
    assert len(compiled.launches) == 4 + (compiled.device == "cuda")  # which pads the input's channels


def test_a_residual_is_overwritten_only_by_its_last_reader():
    w = networks.Weights()
    body = "".join(
        f"{w.conv(f'x{k}', f'a{k}', 16, 16, 3)} {w.conv(f'a{k}', f'b{k}', 16, 16, 3)} x{k + 1} = Add(b{k}, x{k})"
        for k in range(3)
    )
    text = f"""main (float[n, 3, h, w] x) => (float[] y) {{ {w.conv("x", "x0", 3, 16, 1)} {body}
        {w.conv("x3", "c", 16, 16, 3)} d = Add(c, x3) e = Mul(d, d) y = Add(e, x1) }}"""
    assert_matches_onnxruntime(model_from_text(text, weights=w), {"x": floats(2, 3, 31, 14)}, atol=1e-3)
