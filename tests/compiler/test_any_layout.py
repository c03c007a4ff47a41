"""Windows, norms, transposes, scans and reductions keep their kernels however their data lies."""

import numpy as np
import pytest

from support import assert_matches_onnxruntime, assert_same, compile_model, floats, integers, model_from_text

SIZES = [(1, 5, 5), (2, 9, 35), (1, 19, 64)]


def images(channels, sizes=SIZES):
    return [{"x": floats(batch, channels, *size)} for batch, *size in sizes]


def on_images(channels, body, **weights):
    return model_from_text(f"main (float[n, {channels}, h, v] x) => (float[] y) {{ {body} }}", weights=weights)


def between_convs(channels, body, **weights):
    """The body makes `b` from `a`, which has its channels last."""
    first, last = floats(channels, 8, 1, 1) / 3, floats(8, channels, 1, 1) / channels
    return on_images(8, f"a = Conv(x, first) {body} y = Conv(b, last)", first=first, last=last, **weights)


def kernels_of(compiled):
    return [name.rpartition("_")[0] for name in compiled.dump["kernels"]]


@pytest.mark.usefixtures("every_level")
@pytest.mark.parametrize(
    "node",
    [
        "Conv<group = 6, pads = [2, 2, 2, 2]>(x, k)",
        "Conv<group = 6, pads = [2, 1, 2, 3], strides = [2, 2]>(x, k)",
        "MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(x)",
        "MaxPool<kernel_shape = [3, 3], strides = [3, 3], pads = [1, 1, 1, 1]>(x)",
        "AveragePool<kernel_shape = [1, 3], pads = [0, 1, 0, 1]>(x)",
    ],
)
def test_a_window_on_channels_first(node):
    model = on_images(6, f"y = {node}", k=floats(6, 1, 5, 5))
    assert_matches_onnxruntime(model, *images(6), kernels=["nest_window"])


def test_a_depthwise_convolution_along_one_axis():
    text = "main (float[n, 11, t] x) => (float[] y) { y = Conv<group = 11, pads = [3, 0]>(x, k) }"
    all_feeds = ({"x": floats(2, 11, length)} for length in (1, 16, 45))
    model = model_from_text(text, weights={"k": floats(11, 1, 4)})
    assert_matches_onnxruntime(model, *all_feeds, kernels=["nest_window"])


def test_a_depthwise_convolution_between_matmuls_needs_no_transpose():
    text = """main (float[n, t, 8] x) => (float[] y) { m = MatMul(x, up) a = Transpose<perm = [0, 2, 1]>(m)
        d = Conv<group = 32, pads = [3, 3]>(a, k) e = Transpose<perm = [0, 2, 1]>(d) y = MatMul(e, down) }"""
    weights = {"up": floats(8, 32) / 3, "k": floats(32, 1, 7) / 3, "down": floats(32, 8) / 6}
    compiled = assert_matches_onnxruntime(model_from_text(text, weights=weights), {"x": floats(2, 21, 8)})
    assert compiled.device != "cpu" or kernels_of(compiled) == ["matmul", "nest_window", "matmul"]


@pytest.mark.usefixtures("every_level")
@pytest.mark.parametrize(("groups", "size"), [(20, 2), (10, 4)])
def test_narrow_groups(groups, size):
    model = between_convs(40, f"b = Conv<group = {groups}, pads = [1, 1, 1, 1]>(a, k)", k=floats(40, size, 3, 3) / 4)
    compiled = assert_matches_onnxruntime(model, *images(8))
    assert compiled.device != "cpu" or not {"nest", "conv_winograd"} & set(kernels_of(compiled))


def test_two_windows_on_one_image_store_no_windows():
    body = """p = Conv<group = 32, pads = [1, 1, 1, 1]>(a, k) q = Conv<group = 32, pads = [1, 1, 1, 1]>(a, j)
        b = Mul(p, q)"""
    model = between_convs(32, body, k=floats(32, 1, 3, 3) / 3, j=floats(32, 1, 3, 3, seed=1) / 3)
    compiled = assert_matches_onnxruntime(model, *images(8))
    assert compiled.device != "cpu" or "nest" not in kernels_of(compiled)


@pytest.mark.parametrize(("taps", "stride", "pads"), [(4, 2, [1, 1, 1, 1]), (3, 2, [0, 1, 1, 0]), (2, 3, [0, 0, 0, 0])])
@pytest.mark.parametrize("is_last", [False, True])
def test_a_transposed_depthwise_convolution(taps, stride, pads, is_last):
    node, k = f"ConvTranspose<group = 8, strides = [{stride}, {stride}], pads = {pads}>", floats(8, 1, taps, taps)
    model = between_convs(8, f"b = {node}(a, k)", k=k) if is_last else on_images(8, f"y = {node}(x, k)", k=k)
    compiled = assert_matches_onnxruntime(model, *images(8))
    assert compiled.composites.count("conv") == 2 * is_last


@pytest.mark.parametrize(
    ("shape", "attributes"),
    [
        ((3, 16, 9, 9), "pads = [4, 4, 4, 4]"),
        ((1, 24, 3, 3), "pads = [0, 2, 1, 3], dilations = [1, 2], strides = [2, 1]"),
        ((4, 16, 1, 5), "pads = [0, 0, 0, 0]"),
    ],
)
def test_few_features_take_a_column_for_each_tap(shape, attributes):
    model = on_images(shape[1], f"y = Conv<{attributes}>(x, k, c)", k=floats(*shape) / 16, c=floats(shape[0]))
    compiled = assert_matches_onnxruntime(model, *images(shape[1]))
    assert compiled.device != "cpu" or any(name.startswith(("nest", "pipeline")) for name in kernels_of(compiled)[1:])


@pytest.mark.usefixtures("every_level")
def test_taps_that_are_mostly_in_the_padding():
    model = between_convs(
        40, "b = Conv<dilations = [12, 12], pads = [12, 12, 12, 12]>(a, k)", k=floats(40, 40, 3, 3) / 9
    )
    assert_matches_onnxruntime(model, *images(8), kernels=["conv"])


@pytest.mark.parametrize("groups", [1, 4, 24])
def test_a_group_norm_between_convolutions_stays_channels_last(groups):
    body = """r = Reshape(a, split) i = InstanceNormalization(r, scale, bias) s = Shape(a) u = Reshape(i, s)
        b = Mul(u, gain)"""
    weights = {"split": np.array([0, groups, -1]), "scale": floats(groups), "bias": floats(groups, seed=1)}
    compiled = assert_matches_onnxruntime(between_convs(24, body, gain=floats(24, 1, 1), **weights), *images(8))
    assert kernels_of(compiled).count("nest_transposing") <= 1
    assert "layer_norm" not in compiled.composites


@pytest.mark.usefixtures("every_level")
@pytest.mark.parametrize(("name", "dtype"), [("uint8", "B"), ("float16", "e"), ("double", "d"), ("bool", "?")])
def test_a_transpose_of_any_element_size(name, dtype):
    compiled = compile_model(f"main ({name}[m, n] x) => ({name}[] y) {{ y = Transpose(x) }}")
    for shape in [(1, 1), (67, 130)]:
        x = integers(0, 3, *shape).astype(dtype)
        assert_same(compiled.run({"x": x}), [x.T], 0, 0)
    assert compiled.device != "cpu" or compiled.kernels_run({"x": x}) == {"nest_transposing"}


@pytest.mark.usefixtures("every_level")
@pytest.mark.parametrize("channels", [2, 3, 4])
def test_short_axes_touch_only_their_own_memory(channels, monkeypatch):
    monkeypatch.setenv("VMX_CHECK_MEMORY", "1")
    compiled = compile_model(
        f"""main (float[n, {channels}] x) => (float[] planes, float[] thinned, float[] repeated, float[] turned)
            <int64[1] zero = {{0}}, int64[1] end = {{{2**62}}}, int64[1] step = {{{channels}}}, int64[1] back = {{-1}},
             int64[1] start = {{{-(2**62)}}}, int64[3] times = {{1, 1, {channels}}}, int64[1] two = {{2}}> {{
            planes = Transpose(x) flat = Reshape(x, back) thinned = Slice(flat, zero, end, zero, step)
            spaced = Unsqueeze(x, two) repeated = Expand(spaced, times)
            turned = Slice(flat, back, start, zero, back) }}"""
    )
    for rows in (1, 16, 37, 2100):
        x = floats(rows, channels)
        assert_same(compiled.run({"x": x}), [x.T, x[:, 0], x[..., None].repeat(channels, 2), x.ravel()[::-1]], 0, 0)


@pytest.mark.parametrize("attributes", ["reverse = 0", "reverse = 1, exclusive = 1"])
def test_a_scan_down_columns(attributes):
    text = f"main (float[b, m, n] x) => (float[] y) <int64 axis = {{1}}> {{ y = CumSum<{attributes}>(x, axis) }}"
    all_feeds = ({"x": floats(*shape)} for shape in [(1, 0, 3), (2, 5, 1), (2, 19, 531)])
    compiled = assert_matches_onnxruntime(text, *all_feeds, kernels=["scan_across"])
    assert len(compiled.launches) == 1


@pytest.mark.parametrize(("operator", "formula"), [("ReduceSum", np.sum), ("ReduceMax", np.max)])
def test_a_reduction_down_many_columns(operator, formula):
    compiled = compile_model(f"main (float[m, n] x) => (float[] y) <int64[1] a = {{0}}> {{ y = {operator}(x, a) }}")
    for shape in [(1, 1), (17, 70), (300, 2100)]:
        x = floats(*shape)
        x[-1, -1] = np.nan
        assert_same(compiled.run({"x": x}), [formula(x.astype("d"), 0, keepdims=True).astype("f")])


def test_a_gathered_bias_is_transposed_once():
    text = """main (float[b, 12, s, 16] x, int64[s, s] places) => (float[] y) {
        g = Gather(table, places) bias = Transpose<perm = [2, 0, 1]>(g) k = Transpose<perm = [0, 1, 3, 2]>(x)
        products = MatMul(x, k) scores = Add(products, bias)
        peak = ReduceMax(scores, last) shifted = Sub(scores, peak) p = Softmax(shifted) y = MatMul(p, x) }"""
    model = model_from_text(text, weights={"table": floats(32, 12), "last": np.array([-1])})
    feeds = {"x": floats(2, 12, 37, 16) / 3, "places": integers(0, 32, 37, 37)}
    assert_matches_onnxruntime(model, feeds, kernels=["attention", "nest_transposing"])


@pytest.mark.parametrize(
    ("taps", "attributes"),
    [
        (4, "strides = [2, 2], pads = [1, 1, 1, 0]"),
        (3, "strides = [3, 1], pads = [0, 1, 0, 1], output_padding = [2, 0]"),
        (2, "strides = [2, 2], group = 2"),
    ],
)
def test_a_transposed_convolution_of_whole_strides_is_one_convolution(taps, attributes):
    model = on_images(8, f"y = ConvTranspose<{attributes}>(x, k)", k=floats(8, 5, taps, taps) / 4)
    compiled = assert_matches_onnxruntime(model, *images(8))
    assert compiled.device != "cpu" or "nest_window" not in kernels_of(compiled)


@pytest.mark.parametrize("is_last", [False, True])
def test_roi_align_with_as_many_samples_as_pixels(is_last):
    text = f"""main (float[n, 8, h, v] x, float[r, 4] boxes, int64[r] owners) => (float[] y) {{
        a = {"Conv(x, k)" if is_last else "Identity(x)"}
        y = RoiAlign<output_height = 3, output_width = 2>(a, boxes, owners) }}"""
    boxes = np.array([[0, 0, 34, 8], [-4, -3, 6.5, 2.25], [30.1, 5, 50, 30], [3, 3, 3.2, 3.1], [7, 2, 7, 2]], "f")
    all_feeds = (feeds | {"boxes": boxes, "owners": np.zeros(5, "l")} for feeds in images(8))
    assert_matches_onnxruntime(model_from_text(text, weights={"k": floats(8, 8, 1, 1)}), *all_feeds)
