"""Operators that choose elements by their values."""

import numpy as np
import pytest

from support import Refusal, assert_matches_onnxruntime, assert_same, compile_model, floats, integers, model_from_text

TYPE_NAMES = {"float32": "float", "float64": "double"}


def test_nonzero_gives_a_size_that_later_operators_fuse_over():
    compiled = assert_matches_onnxruntime(
        "main (float[a, b, c] x) => (float[3, n] y) { i = NonZero(x) f = Cast<to = 1>(i) g = Sqrt(f) y = Neg(g) }",
        *({"x": integers(0, 2, *shape, dtype=np.float32)} for shape in [(3, 5, 37), (1, 1, 1), (2, 0, 3)]),
        {"x": np.zeros((2, 2, 2), np.float32)},
        {"x": np.array([[[np.nan, -0.0, 1e-45]]], np.float32)},
    )
    assert len(compiled.launches[-1]["nodes"]) == 3


def test_selections_of_constants_have_static_sizes():
    text = """main (float[n] x) => (float[2] y) <bool[4] mask = {0, 1, 1, 0}> {
        i = NonZero(mask)
        y = Gather(x, i)
    }"""
    assert_same(compile_model(text).run({"x": floats(4)}), [floats(4)[None, 1:3]])


def test_compress():
    assert_matches_onnxruntime(
        """main (float[a, b] x, bool[n] keep) => (float[c] flat, float[d, b] rows, float[a, e] columns) {
            flat = Compress(x, keep)
            rows = Compress<axis = 0>(x, keep)
            columns = Compress<axis = -1>(x, keep)
        }""",
        *(
            {"x": floats(a, b), "keep": integers(0, 2, n, dtype=bool)}
            for a, b, n in [(40, 70, 40), (3, 5, 9), (1, 1, 1), (4, 4, 0), (0, 3, 3)]
        ),
    )


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "int8", "int32", "int64", "uint32", "uint64"])
def test_top_k_is_stable_over_the_whole_range(dtype):
    name = TYPE_NAMES.get(dtype, dtype)
    compiled = compile_model(
        f"""main ({name}[a, b] x, int64[1] k) => ({name}[?, ?] v, int64[?, ?] i, {name}[?, ?] w, int64[?, ?] j) {{
            v, i = TopK<largest = 0>(x, k)
            w, j = TopK(x, k)
        }}"""
    )
    if "float" in dtype:
        pool = np.array([np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 1e-45, *floats(50)], dtype)
    else:
        limits = np.iinfo(dtype)
        pool = np.array([limits.min, limits.max, limits.max - 1, limits.max // 2 + 1, *range(50)], dtype)
    for rows, length, k in [(3, 4100, 4100), (2, 257, 5), (2, 256, 256), (5, 16, 16), (1, 1, 1), (2, 7, 0), (0, 3, 2)]:
        x = pool[integers(0, len(pool), rows, length)]
        ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape)
        least, greatest = (np.argsort(keys, kind="stable")[:, :k] for keys in (ranks, -ranks))
        want = [np.take_along_axis(x, least, 1), least, np.take_along_axis(x, greatest, 1), greatest]
        assert_same(compiled.run({"x": x, "k": np.array([k])}), want, 0, 0, f"at {length}")
    for k in (4, -1):
        with pytest.raises(Refusal, match=rf"\(TopK\).*k is {k}, but axis 1 has size 3"):
            compiled.run({"x": np.zeros((1, 3), dtype), "k": np.array([k])})


def test_top_k_with_an_attribute_on_an_inner_axis():
    text = "main (float[a, b, c] x) => (float[a, 3, c] v, int64[a, 3, c] i) { v, i = TopK<k = 3, axis = 1>(x) }"
    assert_matches_onnxruntime(model_from_text(text, 9), {"x": floats(2, 50, 7)}, {"x": floats(1, 3, 1)})


@pytest.mark.parametrize("attributes", ["sorted = 1", "sorted = 0", "axis = 0", "axis = -1, sorted = 0"])
def test_unique(attributes):
    compiled = assert_matches_onnxruntime(
        f"""main (float[a, b] x) => (float[] y, int64[n] first, int64[m] inverse, int64[n] counts) {{
            y, first, inverse, counts = Unique<{attributes}>(x)
        }}""",
        *({"x": integers(-2, 3, *shape, dtype=np.float32)} for shape in [(300, 3), (3, 300), (1, 1)]),
        {"x": floats(20, 30)},
    )
    assert [output.size for output in compiled.run({"x": floats(0, 0)})] == [0] * 4


def boxes_and_scores(batch, classes, count):
    """On a coarse grid, so that scores tie, boxes are empty or flipped, and overlaps equal the threshold."""
    boxes = integers(0, 12, batch, count, 4, dtype=np.float32)
    return {"boxes": boxes, "scores": integers(-20, 20, batch, classes, count, dtype=np.float32)}


@pytest.mark.parametrize(("centred", "target"), [(0, "native"), (1, "native"), (0, "x86-64-v2")])
def test_non_max_suppression_with_run_time_operands(centred, target):
    def feeds(shape, limit, overlap, score):
        scalars = {"limit": np.array([limit]), "overlap": np.float32([overlap]), "score": np.float32([score])}
        return boxes_and_scores(*shape) | scalars

    compiled = assert_matches_onnxruntime(
        f"""main (float[b, n, f] boxes, float[b, c, n] scores, int64[1] limit, float[1] overlap, float[1] score)
            => (int64[k, 3] y) {{
            y = NonMaxSuppression<center_point_box = {centred}>(boxes, scores, limit, overlap, score)
        }}""",
        feeds((2, 3, 500), 2**63 - 1, 0.5, -np.inf),
        feeds((2, 3, 500), 7, 0.25, 3),
        feeds((1, 2, 4200), 5000, 0, 0),
        feeds((1, 1, 33), 40, 1, -30),
        feeds((1, 1, 1), 1, 0.5, -30),
        feeds((2, 2, 9), 5, 0.5, 30),
        feeds((2, 2, 9), -1, 0.5, 0),
        feeds((2, 2, 0), 5, 0.5, 0),
        feeds((0, 2, 4), 5, 0.5, 0),
        flags=("--target", target),
    )
    with pytest.raises(Refusal, match=r"\(NonMaxSuppression\).*'iou_threshold' must be between 0 and 1"):
        compiled.run(feeds((1, 1, 3), 1, 1.5, 0))


def test_non_max_suppression_with_operands_left_out():
    assert_matches_onnxruntime(
        """main (float[b, n, 4] boxes, float[b, c, n] scores) => (int64[k, 3] y, int64[0, 3] z) <int64 limit = {9}> {
            y = NonMaxSuppression(boxes, scores, limit)
            z = NonMaxSuppression(boxes, scores)
        }""",
        boxes_and_scores(2, 2, 100),
    )


def test_views_and_arithmetic_fuse_into_selections():
    compiled = assert_matches_onnxruntime(
        """main (float[a, b] x) => (int64[?, 2] best, int64[2, ?] found, float[?, ?] moved)
            <int64[4] pads = {1, 2, 0, 3}, int64[1] k = {2}, float low = {-9}> {
            turned = Transpose(x)
            framed = Pad(turned, pads, low)
            scaled = Mul(framed, low)
            values, best = TopK(scaled, k)
            rounded = Floor(framed)
            found = NonZero(rounded)
            added = Cast<to = 1>(best)
            moved = ScatterElements<axis = 1, reduction = "add">(framed, best, added)
        }""",
        *({"x": floats(*shape)} for shape in [(300, 70), (1, 1), (0, 2), (2, 0)]),
    )
    (product,) = [launch for launch in compiled.launches if "scaled" in launch["nodes"]]
    assert "values" in product["nodes"]


def test_selections_inside_a_loop():
    assert_matches_onnxruntime(
        """main (float[n] x, int64 turns) => (float[m] y) <bool yes = {1}> {
            y = Loop(turns, yes, x) <body = turn (int64 i, bool go, float[?] old) => (bool again, float[?] new) {
                again = Identity(go)
                distinct = Unique(old)
                middle = ReduceMean<keepdims = 0>(distinct)
                high = Greater(distinct, middle)
                new = Compress(distinct, high)
            }>
        }""",
        *({"x": integers(0, 200, 500, dtype=np.float32), "turns": np.int64(turns)} for turns in (0, 1, 4)),
    )
