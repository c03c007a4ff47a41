"""Ranks, axes and lengths of lists that are known only at run time."""

import itertools

import numpy as np
import pytest

from support import Refusal, assert_matches_onnxruntime, assert_same, compile_model, floats


def test_squeeze_without_axes_flows_into_later_nodes():
    model = """main (float[a, b, 1, c] x) => (float[] y, int64[] shape, float[] z, float[] total) {
      y = Squeeze(x)
      shape = Shape(y)
      e = Exp(y)
      t = Transpose(e)
      z = Reshape(t, shape)
      total = ReduceSum <keepdims = 0> (z)
    }"""
    shapes = [*itertools.product((1, 2), (1, 3), (1,), (1, 4))]
    compiled = assert_matches_onnxruntime(model, *({"x": floats(*shape)} for shape in shapes))
    assert [each.shape for each in compiled.run({"x": floats(1, 0, 1, 1)})] == [(0,), (1,), (0,), ()]


def test_a_node_that_is_wrong_for_one_rank_fails_only_at_that_rank():
    model = """main (float[a, b] x) => (float[] y) {
      s = Squeeze(x)
      y = Softmax <axis = 1> (s)
    }"""
    compiled = assert_matches_onnxruntime(model, {"x": floats(2, 3)})
    with pytest.raises(Refusal, match=r"node 'y' \(Softmax\): the axis 1 is out of range for rank 1"):
        compiled.run({"x": floats(1, 3)})


def test_a_failure_at_one_rank_shows_the_sizes():
    compiled = compile_model("main (float[a, b] x, float[k] v) => (float[] y) { s = Squeeze(x)  y = MatMul(s, v) }")
    with pytest.raises(Refusal, match=r"node 'y' \(MatMul\): cannot multiply \[\] by \[7\]"):
        compiled.run({"x": floats(1, 1), "v": floats(7)})


def test_tensors_that_share_a_rank_do_not_multiply_the_variants():
    model = """main (float[a, b] x) => (float[] y) {
      s = Squeeze(x)
      p = Neg(s)
      q = Abs(p)
      r = Exp(s)
      t = Tanh(q)
      u = Neg(r)
      y = Max(s, p, q, r, t, u)
    }"""
    assert_matches_onnxruntime(model, {"x": floats(1, 1)}, {"x": floats(5, 1)}, {"x": floats(2, 3)})


def test_too_many_ranks_are_refused():
    with pytest.raises(Refusal, match=r"node 'y' \(Squeeze\): the ranks or axes .* too many ways"):
        compile_model("main (float[a, b, c, d, e, f, g, h, i, j] x) => (float[] y) { y = Squeeze(x) }")


def test_reduction_axes():
    model = """main (float[a, b, c] x, int64[2] axes) => (float[] y, float[] z) {
      y = ReduceSum <keepdims = 0> (x, axes)
      z = ReduceMax(x, axes)
    }"""
    x = floats(2, 3, 4)
    compiled = assert_matches_onnxruntime(model, *({"x": x, "axes": axes} for axes in ([0, 1], [-1, 0], [2, -2])))
    with pytest.raises(Refusal, match=r"node 'y' \(ReduceSum\): the axis 3 is out of range for rank 3"):
        compiled.run({"x": x, "axes": [0, 3]})
    with pytest.raises(Refusal, match=r"the axes \[2, -1\] name one twice"):
        compiled.run({"x": x, "axes": [2, -1]})


def test_a_list_of_axes_of_any_length():
    model = "main (float[a, b, c] x, int64[k] axes) => (float[] y) { y = ReduceSum <keepdims = 0> (x, axes) }"
    x = floats(2, 3, 4)
    lists = ([], [1], [2, 0], [0, 1, 2])
    compiled = assert_matches_onnxruntime(model, *({"x": x, "axes": np.int64(axes)} for axes in lists))
    with pytest.raises(Refusal, match=r"node 'y' \(ReduceSum\)"):
        compiled.run({"x": x, "axes": [0, 1, 2, 0]})


def test_squeeze_and_unsqueeze_axes():
    model = """main (float[a, b] x, int64[2] added, int64[1] dropped) => (float[] y, float[] z) {
      y = Unsqueeze(x, added)
      z = Squeeze(y, dropped)
    }"""
    x = floats(2, 3)
    feeds = [{"x": x, "added": added, "dropped": added[:1]} for added in ([0, 1], [3, 0], [-1, -2], [1, -1])]
    compiled = assert_matches_onnxruntime(model, *feeds)
    with pytest.raises(Refusal, match=r"cannot squeeze axis 2 of \[1, 1, 2, 3\]"):
        compiled.run({"x": x, "added": [0, 1], "dropped": [2]})


def test_slice_and_cumsum_axes():
    model = """main (float[a, b, c] x, int64[2] axes, int32 axis) => (float[] y)
    <int64[2] starts = {1, 0}, int64[2] ends = {9, 2}> {
      part = Slice(x, starts, ends, axes)
      y = CumSum(part, axis)
    }"""
    runs = [([0, 1], 0), ([1, 0], -1), ([-1, 1], 1), ([0, 2], 2)]
    assert_matches_onnxruntime(model, *({"x": floats(3, 4, 5), "axes": a, "axis": np.int32(b)} for a, b in runs))


def test_reshape_to_a_target_of_any_length():
    compiled = compile_model("main (float[n] x, int64[k] shape) => (float[] y) { y = Reshape(x, shape) }")
    x = floats(12)
    for shape in ([12], [3, -1], [2, 1, 3, 2]):
        assert_same(compiled.run({"x": x, "shape": shape}), [x.reshape(shape)])
    with pytest.raises(Refusal, match="has 9 numbers, but at most 8"):
        compiled.run({"x": x, "shape": [1] * 8 + [12]})
