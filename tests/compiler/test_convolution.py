"""Convolutions and pools at sizes that are known only at run time."""

import numpy as np
import pytest

from support import Refusal, assert_matches_onnxruntime, compile_model, floats, integers, model_from_text

IMAGES = [(1, 4, 9, 8), (2, 4, 6, 37)]


def image_model(body, weights=None):
    return model_from_text(f"main (float[n, 4, h, w] x) => (float[?, ?, ?, ?] y) {{ {body} }}", 22, weights)


def check_images(body, weights=None, shapes=IMAGES):
    return assert_matches_onnxruntime(image_model(body, weights), *({"x": floats(*shape)} for shape in shapes))


@pytest.mark.parametrize(
    ("attributes", "kernel"),
    [
        ("pads = [1, 1, 1, 1]", (7, 4, 3, 3)),
        ("strides = [2, 2]", (7, 4, 1, 1)),
        ("strides = [2, 3], dilations = [3, 2], pads = [2, 0, 1, 3], group = 2", (8, 2, 3, 2)),
        ('strides = [3, 2], auto_pad = "SAME_LOWER"', (5, 4, 2, 4)),
        ("strides = [2, 2], pads = [1, 1, 1, 1], group = 4", (8, 1, 3, 3)),
    ],
)
def test_conv(attributes, kernel):
    weights = {"k": floats(*kernel), "b": floats(kernel[0])}
    compiled = check_images(f"y = Conv <{attributes}> (x, k, b)", weights, [*IMAGES, (0, 4, 5, 5)])
    assert compiled.composites == ["conv"]


def test_conv_takes_in_a_following_bias_though_a_pool_shares_the_result():
    body = """features = Conv <pads = [1, 1, 1, 1]> (x, k)
              biased = Add (features, b)
              pooled = GlobalAveragePool (biased)
              y = Mul (biased, pooled)"""
    compiled = check_images(body, {"k": floats(6, 4, 3, 3), "b": floats(6, 1, 1)}, [*IMAGES, (1, 4, 1, 1)])
    assert [launch["nodes"] for launch in compiled.launches if "conv" in launch["composites"]] == [
        ["features", "biased"]
    ]


@pytest.mark.parametrize("operator", ["Conv", "ConvTranspose"])
@pytest.mark.parametrize("rank", [1, 3])
def test_every_size_may_be_unknown(operator, rank):
    sizes = ", ".join("?" * (rank + 2))
    model = f"""main (float[{sizes}] x, float[{sizes}] k) => (float[{sizes}] y) {{
        y = {operator} <group = 2, strides = {[2] * rank}, pads = {[1, 0] * rank}> (x, k) }}"""
    assert_matches_onnxruntime(
        model,
        {"x": floats(2, 4, *[7, 5, 6][:rank]), "k": floats(4, 2, *[3, 2, 3][:rank])},
        {"x": floats(1, 2, *[4, 3, 3][:rank]), "k": floats(2, 1, *[2, 3, 3][:rank])},
    )


@pytest.mark.parametrize(
    "attributes",
    [
        "strides = [2, 3], pads = [1, 0, 0, 2], output_padding = [1, 2]",
        "strides = [2, 2], dilations = [2, 3]",
        'strides = [2, 2], auto_pad = "SAME_UPPER"',
    ],
)
def test_conv_transpose(attributes):
    weights = {"k": floats(4, 5, 3, 3), "b": floats(5)}
    check_images(f"y = ConvTranspose <{attributes}> (x, k, b)", weights, [*IMAGES, (1, 4, 1, 1)])


def test_quantized_convolutions():
    model = model_from_text(
        """main (uint8[n, 3, h, w] x) => (int32[?, ?, ?, ?] sums, uint8[?, ?, ?, ?] y) {
            sums = ConvInteger <pads = [1, 1, 1, 1]> (x, k, zero, zero)
            y = QLinearConv <pads = [1, 0, 1, 0]> (x, scale, zero, k, scales, zero, one, zero, b) }""",
        weights={
            "k": integers(0, 256, 2, 3, 3, 3, dtype=np.uint8),
            "zero": np.uint8(120),
            "scale": np.float32(1 / 16),
            "scales": np.float32([1 / 8, 1 / 32]),
            "one": np.float32(1),
            "b": np.int32([900, -70]),
        },
    )
    assert_matches_onnxruntime(model, *({"x": integers(0, 256, 2, 3, h, 11, dtype=np.uint8)} for h in (1, 6)))


@pytest.mark.parametrize(
    "operator",
    [
        "MaxPool <kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>",
        "AveragePool <kernel_shape = [2, 3], strides = [2, 3], dilations = [2, 1], pads = [1, 1, 0, 1], ceil_mode = 1>",
        "AveragePool <kernel_shape=[3, 3], strides=[2, 2], pads=[1, 1, 1, 1], ceil_mode=1, count_include_pad=1>",
        'LpPool <kernel_shape = [2, 3], p = 3, auto_pad = "SAME_UPPER">',
        "GlobalMaxPool",
    ],
)
def test_pool(operator):
    check_images(f"y = {operator} (x)", shapes=[*IMAGES, (1, 4, 2, 1)])


@pytest.mark.parametrize("order", [0, 1])
def test_max_pool_gives_the_first_of_equal_peaks(order):
    model = f"""main (int8[n, c, h, w] x) => (int8[?, ?, ?, ?] y, int64[?, ?, ?, ?] at) {{
        y, at = MaxPool <kernel_shape = [2, 3], strides = [2, 1], pads = [1, 1, 0, 1], storage_order = {order}> (x)
    }}"""
    assert_matches_onnxruntime(model, *({"x": integers(-3, 0, *shape, dtype=np.int8)} for shape in IMAGES))


def test_max_unpool_puts_peaks_back():
    body = """peaks, at = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (x)
              y = MaxUnpool <kernel_shape = [2, 2], strides = [2, 2]> (peaks, at)"""
    compiled = check_images(body, shapes=[(2, 4, 6, 10), (1, 4, 2, 2)])
    with pytest.raises(Refusal, match="out of range for an output of 16 elements"):
        compiled.run({"x": floats(1, 4, 3, 3)})


def test_an_image_smaller_than_the_window_is_an_error():
    compiled = compile_model(image_model("y = Conv (x, k)", {"k": floats(2, 4, 5, 5)}))
    with pytest.raises(Refusal, match=r"'y' \(Conv\).*spans 5 on axis 3.*only 2"):
        compiled.run({"x": floats(1, 4, 6, 2)})


@pytest.mark.parametrize(
    ("steps", "extreme"), [("y = Mul (c, s)", np.inf), ("y = Div (c, s)", 0), ("r = Reciprocal (s) y = Mul (r, c)", 0)]
)
@pytest.mark.parametrize("groups", [1, 4])
def test_an_infinite_scale_stays_out_of_the_weights(steps, extreme, groups):
    """Its terms would have both signs, and add up to NaN."""
    weights = {"w": floats(4, 4 // groups, 2, 2), "s": np.array([1, extreme, 2, 3], np.float32).reshape(4, 1, 1)}
    text = f"main (float[1, 4, h, 5] x) => (float[] y) {{ c = Conv <group = {groups}> (x, w)  {steps} }}"
    assert_matches_onnxruntime(model_from_text(text, weights=weights), {"x": floats(1, 4, 6, 5, seed=1)})


@pytest.mark.parametrize("opset", [18, 19])
@pytest.mark.parametrize("pool", ["MaxPool<", "LpPool<", "AveragePool<", "AveragePool<count_include_pad = 1, "])
def test_a_window_that_overhangs_its_input_by_less_than_a_stride_gives_one_row(pool, opset):
    text = f"main (float[1, 2, h, w] x) => (float[] y) {{ y = {pool}kernel_shape = [5, 2], strides = [3, 2]>(x) }}"
    all_feeds = [{"x": floats(1, 2, h, w)} for h, w in [(4, 1), (3, 5), (2, 4), (1, 2), (8, 3)]]
    assert_matches_onnxruntime(model_from_text(text, opset), *all_feeds)
