"""Sequences and optionals inside a model."""

import numpy as np
import pytest

from support import Refusal, assert_matches_onnxruntime, assert_same, compile_model, floats


def test_a_list_of_fixed_length_leaves_no_trace():
    model = """main (float[n] a, float[m] b) => (float[] y, int64 length) <int64 zero = {0}, int64 back = {-1}> {
      s = SequenceConstruct(a, b, a)
      t = SequenceInsert(s, b, zero)
      u = SequenceErase(t)
      length = SequenceLength(u)
      last = SequenceAt(u, back)
      y = Neg(last)
    }"""
    compiled = assert_matches_onnxruntime(model, {"a": floats(2), "b": floats(5)})
    assert [launch["nodes"] for launch in compiled.launches if launch["nodes"]] == [["y"]]


def test_positions_at_run_time_among_tensors_of_different_ranks():
    model = """main (float[n] a, float[m, 2] b, float c, int64 i, int64 j, int64 k) => (float[] y) {
      s = SequenceConstruct(a, b)
      t = SequenceInsert(s, c, i)
      u = SequenceErase(t, j)
      y = SequenceAt(u, k)
    }"""
    compiled = compile_model(model)
    tensors = {"a": floats(3), "b": floats(4, 2), "c": np.array(5, np.float32)}
    for i, j, k in [(0, 0, 0), (0, 1, 0), (2, 0, -1), (-1, 0, 1), (1, -1, 1)]:
        want = [tensors["a"], tensors["b"]]
        want.insert(i, tensors["c"])
        del want[j]
        assert_same(compiled.run(tensors | {"i": i, "j": j, "k": k}), [want[k]])
    with pytest.raises(Refusal, match=r"node 'y' \(SequenceAt\): the position 2 is out of range for a sequence of 2"):
        compiled.run(tensors | {"i": 0, "j": 0, "k": 2})


def test_a_sequence_grows_in_a_loop():
    model = """main (float[n, m] x, int64 turns) => (float[] joined, float[] stacked) {
      none = SequenceEmpty()
      grown, all, same = Loop(turns, "", x, none, none) <
        body = l (int64 i, bool go, float[] v, seq(float[]) s, seq(float[]) t)
                 => (bool on, float[] w, seq(float[]) s2, seq(float[]) t2) {
          on = Identity(go)
          w = Concat <axis = 1> (v, x)
          s2 = SequenceInsert(s, w)
          f = Cast <to = 1> (i)
          scaled = Mul(x, f)
          t2 = SequenceInsert(t, scaled) }>
      joined = ConcatFromSequence <axis = -1> (all)
      stacked = ConcatFromSequence <axis = 1, new_axis = 1> (same)
    }"""
    compiled = assert_matches_onnxruntime(model, {"x": floats(1, 1), "turns": 1}, {"x": floats(3, 2), "turns": 4})
    with pytest.raises(Refusal, match="its sequence is empty"):
        compiled.run({"x": floats(3, 2), "turns": 0})


@pytest.mark.parametrize(
    ("declared", "split", "feeds"),
    [("", "", {}), (", int64 split", ", split", {"split": 2}), (", int64[k] split", ", split", {"split": [1, 0, 4]})],
)
def test_split_map_and_join(declared, split, feeds):
    model = f"""main (float[n, m] x{declared}) => (float[] y, int64 length) {{
      parts = SplitToSequence <axis = 1> (x{split})
      mapped = SequenceMap(parts) <body = f (float[?, ?] v) => (float[?, ?] w) {{ w = Concat <axis = 1> (v, x) }}>
      length = SequenceLength(mapped)
      y = ConcatFromSequence <axis = 1> (mapped)
    }}"""
    assert_matches_onnxruntime(model, {"x": floats(3, 5)} | feeds, {"x": floats(1, 5)} | feeds)


def test_tensors_that_do_not_fit_are_not_joined():
    compiled = compile_model("""main (float[n, m] x, int64[k] split) => (float[] y) {
      parts = SplitToSequence(x, split)
      y = ConcatFromSequence <axis = 1> (parts)
    }""")
    with pytest.raises(Refusal, match="the tensors of its sequence differ in shape"):
        compiled.run({"x": floats(3, 2), "split": [1, 2]})
    with pytest.raises(Refusal, match="may not be negative"):
        compiled.run({"x": floats(3, 2), "split": [-1, 4]})


def test_an_optional_that_a_branch_may_fill():
    compiled = compile_model("""main (float[n] x, bool c, bool forced) => (bool has, float[] y) {
      o = If(c) <then_branch = t () => (optional(float[]) a) { a = Optional(x) },
                 else_branch = e () => (optional(float[]) b) { b = Optional <type = float[n]> () }>
      has = OptionalHasElement(o)
      takes = Or(has, forced)
      y = If(takes) <then_branch = u () => (float[] p) { p = OptionalGetElement(o) },
                     else_branch = v () => (float[] q) { q = Neg(x) }>
    }""")
    x = floats(3)
    assert_same(compiled.run({"x": x, "c": True, "forced": False}), [np.array(True), x])
    assert_same(compiled.run({"x": x, "c": False, "forced": False}), [np.array(False), -x])
    with pytest.raises(Refusal, match=r"node 'p' \(OptionalGetElement\): its optional input holds nothing"):
        compiled.run({"x": x, "c": False, "forced": True})


def test_a_sequence_crosses_the_boundary_as_its_elements_and_a_table():
    compiled = compile_model("main (seq(float[?]) s, int64 i) => (float[] y) { y = SequenceAt(s, i) }")
    elements = floats(5)

    def feeds(start, rank, size):
        return {"s": elements, "s (table)": np.int64([[start, rank, *[1] * 15, size]]), "i": 0}

    assert_same(compiled.run(feeds(2, 1, 3)), [elements[2:]])
    for row in [(3, 1, 3), (-1, 1, 3), (0, 2, 3), (0, 1, -1), (0, 1, 2**62)]:
        with pytest.raises(Refusal, match="input 's': each tensor of the sequence must have rank 1 and lie within"):
            compiled.run(feeds(*row))
