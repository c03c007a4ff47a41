"""Resizing and the other operators that read an image at computed coordinates."""

import numpy as np
import pytest

from support import Refusal, assert_matches_onnxruntime, compile_model, floats, model_from_text


def resize_model(attributes, inputs, operands):
    return model_from_text(
        f"main (float[n, 2, h, w] x, {inputs}) => (float[?, ?, ?, ?] y) {{ y = Resize <{attributes}> ({operands}) }}",
        19,
    )


@pytest.mark.parametrize(
    "attributes",
    [
        'coordinate_transformation_mode = "asymmetric", nearest_mode = "floor"',
        'nearest_mode = "round_prefer_ceil"',
        'mode = "linear", coordinate_transformation_mode = "align_corners"',
        'mode = "linear", antialias = 1, exclude_outside = 1',
        'mode = "cubic", coordinate_transformation_mode = "pytorch_half_pixel", exclude_outside = 1',
        'mode = "linear", keep_aspect_ratio_policy = "not_smaller"',
    ],
)
def test_resize_to_sizes_given_at_run_time(attributes):
    model = resize_model(f"axes = [2, 3], {attributes}", "int64[2] sizes", 'x, "", "", sizes')
    trials = [((1, 2, 5, 7), [13, 20]), ((2, 2, 14, 25), [4, 7]), ((1, 2, 1, 1), [3, 2]), ((1, 2, 13, 19), [25, 38])]
    assert_matches_onnxruntime(model, *({"x": floats(*shape), "sizes": np.int64(sizes)} for shape, sizes in trials))


def test_resize_by_scales_given_at_run_time():
    model = resize_model('mode = "linear"', "float[4] scales", 'x, "", scales')
    x = floats(2, 2, 10, 7)
    compiled = assert_matches_onnxruntime(
        model, *({"x": x, "scales": np.float32([1, 1, *scales])} for scales in ([0.7, 2.5], [3, 0.3]))
    )
    with pytest.raises(Refusal, match="scale on axis 3 must be positive"):
        compiled.run({"x": x, "scales": np.float32([1, 1, 1, -2])})


@pytest.mark.parametrize(("operator", "opset"), [("Upsample (x, s)", 9), ('Resize (x, "", s)', 18)])
def test_whole_scales_need_one_launch(operator, opset):
    text = f"main (float[n, 2, h, w] x) => (float[?, ?, ?, ?] y) {{ y = {operator} }}"
    model = model_from_text(text, opset, {"s": np.float32([1, 1, 2, 3])})
    compiled = assert_matches_onnxruntime(model, {"x": floats(2, 2, 5, 9)}, {"x": floats(1, 2, 1, 1)})
    assert len(compiled.launches) == 1


@pytest.mark.parametrize(
    "attributes",
    [
        'mode = "linear"',
        'mode = "nearest", padding_mode = "border"',
        'mode = "linear", padding_mode = "reflection", align_corners = 1',
        'mode = "cubic", padding_mode = "reflection"',
    ],
)
def test_grid_sample(attributes):
    text = f"""main (float[n, c, h, w] x, float[n, p, q, 2] g) => (float[n, c, p, q] y) {{
        y = GridSample <{attributes}> (x, g) }}"""
    assert_matches_onnxruntime(
        model_from_text(text, 20),
        {"x": floats(2, 3, 5, 6), "g": floats(2, 4, 11, 2)},
        {"x": floats(1, 1, 2, 2), "g": floats(1, 1, 3, 2) * 3},
    )


BOXES = np.float32([[1, 2, 20, 17], [-6, -3, 9, 40], [5, 5, 5, 5], [30, 30, 44, 39]])


@pytest.mark.parametrize("attributes", ["sampling_ratio = 2", "sampling_ratio = 0"])
def test_roi_align(attributes):
    model = f"""main (float[n, c, h, w] x, float[r, 4] boxes, int64[r] images) => (float[r, c, 3, 2] y) {{
        y = RoiAlign <output_height = 3, output_width = 2, spatial_scale = 0.5, {attributes}> (x, boxes, images) }}"""
    x = floats(2, 3, 12, 11)
    compiled = assert_matches_onnxruntime(
        model, *({"x": x, "boxes": BOXES[:count], "images": np.int64([1, 0, 0, 1][:count])} for count in (4, 1, 0))
    )
    with pytest.raises(Refusal, match="batch index 2 is out of range for a batch of 2"):
        compiled.run({"x": x, "boxes": BOXES[:1], "images": np.int64([2])})


def test_max_roi_pool():
    model = """main (float[n, c, h, w] x, float[r, 5] boxes) => (float[r, c, 3, 2] y) {
        y = MaxRoiPool <pooled_shape = [3, 2], spatial_scale = 0.5> (x, boxes) }"""
    boxes = np.insert(BOXES, 0, [1, 0, 0, 1], axis=1)
    assert_matches_onnxruntime(model, {"x": floats(2, 3, 12, 11), "boxes": boxes})


def test_integers_are_interpolated_to_the_nearest():
    """So does ONNX's reference. ONNX Runtime cuts 71.67 to 71."""
    text = """main (uint8[1, 1, 1, w] x) => (uint8[] y) <float[4] scales = {1, 1, 1, 3}> {
        y = Resize <mode = "linear"> (x, "", scales) }"""
    (y,) = compile_model(text).run({"x": np.array([[[[34, 147]]]], np.uint8)})
    assert y.ravel().tolist() == [34, 34, 72, 109, 147, 147]
