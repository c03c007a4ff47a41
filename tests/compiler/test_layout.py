"""Pad, Tile and the other operators that repeat, border, mask or rearrange a tensor."""

import numpy as np
import pytest

from support import Refusal, assert_matches_onnxruntime, assert_same, compile_model, floats, integers, model_from_text


def ints(*values):
    return np.array(values, np.int64)


def padded(x, pads, mode):
    before, after = np.reshape(pads, (2, -1))
    x = x[tuple(slice(max(-b, 0), n + min(a, 0)) for b, a, n in zip(before, after, x.shape, strict=True))]
    return np.pad(x, np.maximum(np.stack([before, after], 1), 0), mode)


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "wrap"])
def test_pad_by_run_time_amounts(mode):
    text = f'main (float[a, b] x, int64[n] pads) => (float[c, d] y) {{ y = Pad<mode = "{mode}">(x, pads) }}'
    compiled = compile_model(model_from_text(text, 19))
    for shape, pads in [
        ((4, 37), (1, 2, 3, 20)),
        ((3, 2), (7, 5, 0, 9)),
        ((1, 1), (2, 2, 2, 2)),
        ((5, 9), (-1, 3, 2, -4)),
        ((0, 3), (0, 1, 0, 1)),
        ((2, 3), (-2, 0, 0, -3)),
    ]:
        x = floats(*shape)
        assert_same(compiled.run({"x": x, "pads": ints(*pads)}), [padded(x, pads, mode)], 0, 0, f"{shape} {pads}")
    for pads in [(0, -2, 0, -2), (0, 2**63 - 1, 0, 2**63 - 1), (-(2**63), 0, 0, 0)]:
        with pytest.raises(Refusal, match=r"\(Pad\).*cannot pad"):
            compiled.run({"x": floats(2, 3), "pads": ints(*pads)})
    with pytest.raises(Refusal, match="'pads' has shape"):
        compiled.run({"x": floats(2, 3), "pads": ints(1, 1)})
    if mode != "constant":
        with pytest.raises(Refusal, match="nothing to repeat"):
            compiled.run({"x": floats(2, 0), "pads": ints(0, 1, 0, 0)})


def test_pad_along_run_time_axes():
    def feeds(pads, axes):
        return {"x": floats(2, 3, 4), "pads": ints(*pads), "fill": np.float32(7), "axes": np.array(axes, np.int32)}

    compiled = assert_matches_onnxruntime(
        """main (float[a, b, c] x, int64[m] pads, float fill, int32[n] axes) => (float[d, e, f] y) {
            y = Pad(x, pads, fill, axes)
        }""",
        feeds((1, 2), (-1,)),
        feeds((1, 0, -1, 3), (2, 0)),
        feeds((1, 2, 3, 4, 5, 6), (1, 0, 2)),
    )
    with pytest.raises(Refusal, match="the axis 3 is out of range for rank 3"):
        compiled.run(feeds((1, 1), (3,)))
    with pytest.raises(Refusal, match="the axis 2 twice"):
        compiled.run(feeds((1, 1, 1, 1), (2, -1)))


def test_pad_with_attributes_fuses():
    text = "main (float[a, b] x) => (float[c, d] y) { p = Pad<pads = [1, 0, 2, 3], value = 1.5>(x) y = Neg(p) }"
    shapes = [(3, 19), (1, 1), (0, 2)]
    compiled = assert_matches_onnxruntime(model_from_text(text, 7), *({"x": floats(*shape)} for shape in shapes))
    assert len(compiled.launches) == 1


def test_tile():
    compiled = compile_model("main (float[a, b] x, int64[n] repeats) => (float[c, d] y) { y = Tile(x, repeats) }")
    for shape, repeats in [((3, 19), (2, 3)), ((1, 1), (4, 33)), ((0, 2), (2, 2)), ((2, 0), (1, 3)), ((2, 3), (1, 0))]:
        x = floats(*shape)
        assert_same(compiled.run({"x": x, "repeats": ints(*repeats)}), [np.tile(x, repeats)])
    with pytest.raises(Refusal, match="a repeat is -1"):
        compiled.run({"x": floats(2, 2), "repeats": ints(1, -1)})
    with pytest.raises(Refusal, match=r"\(Tile\).*too many elements"):
        compiled.run({"x": floats(4, 4), "repeats": ints(2**62, 2**62)})


def test_triangles_and_diagonals():
    cases = [((2, 5, 19), 0), ((1, 4, 3), -2), ((1, 1, 1), 1), ((2, 0, 3), 1), ((1, 3, 3), 2**40)]
    assert_matches_onnxruntime(
        """main (float[a, b, c] x, int64 k, float[b, c] m) => (float[a, b, c] u, float[a, b, c] l, int32[b, c] e) {
            u = Trilu(x, k)
            l = Trilu<upper = 0>(x, k)
            e = EyeLike<k = 1, dtype = 6>(m)
        }""",
        *({"x": floats(*shape), "k": np.int64(k), "m": floats(*shape[1:])} for shape, k in cases),
    )


@pytest.mark.parametrize("axis", [0, -1])
def test_one_hot(axis):
    assert_matches_onnxruntime(
        f"""main (int64[a, b] x, float depth, float[n] values) => (float[c, d, e] y) {{
            y = OneHot<axis = {axis}>(x, depth, values)
        }}""",
        *(
            {"x": integers(-25, 25, *shape), "depth": np.float32(depth), "values": floats(2)}
            for shape, depth in [((3, 11), 20.7), ((1, 1), 1), ((2, 9), 3)]
        ),
    )


@pytest.mark.parametrize("mode", ["DCR", "CRD"])
def test_blocks_move_between_depth_and_space(mode):
    compiled = assert_matches_onnxruntime(
        f"""main (float[n, c, h, w] x) => (float[?, ?, ?, ?] y, float[?, ?, ?, ?] z) {{
            y = DepthToSpace<blocksize = 2, mode = "{mode}">(x)
            z = SpaceToDepth<blocksize = 2>(y)
        }}""",
        {"x": floats(2, 12, 3, 19)},
        {"x": floats(1, 4, 1, 1)},
        {"x": floats(0, 4, 2, 2)},
    )
    with pytest.raises(Refusal, match="not a multiple of 4"):
        compiled.run({"x": floats(1, 6, 2, 2)})


@pytest.mark.parametrize("time", [0, 1])
def test_reverse_sequence(time):
    def feeds(*shape):
        return {"x": floats(*shape), "lengths": integers(0, shape[time] + 1, shape[1 - time])}

    compiled = assert_matches_onnxruntime(
        f"""main (float[a, b, c] x, int64[n] lengths) => (float[a, b, c] y) {{
            y = ReverseSequence<time_axis = {time}, batch_axis = {1 - time}>(x, lengths)
        }}""",
        feeds(7, 9, 11),
        feeds(1, 1, 1),
        feeds(3, 2, 0),
    )
    with pytest.raises(Refusal, match="the length 3 is out of range for 2 steps"):
        compiled.run({"x": floats(2, 2, 2), "lengths": ints(1, 3)})
