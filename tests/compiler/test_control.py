"""If, Loop and Scan."""

import numpy as np
import pytest

from support import Refusal, assert_matches_onnxruntime, assert_same, compile_model, floats, model_from_text


def test_branches_differ_in_shape_and_capture_values():
    model = """main (float[n] x, bool c, bool d) => (float[] y, float[] z) {
      e = Exp(x)
      y = If(c) <
        then_branch = a () => (float[] r) {
          r = If(d) <then_branch = b () => (float[] s) { s = Concat <axis = 0> (e, x) },
                     else_branch = c () => (float[] t) { t = Identity(e) }> },
        else_branch = d () => (float[] u) { u = Constant <value = float[1] {7}> () }>
      z = Mul(y, y)
    }"""
    choices = [(True, True), (True, False), (False, True)]
    assert_matches_onnxruntime(model, *({"x": floats(n), "c": c, "d": d} for n in (0, 1, 37) for c, d in choices))


def test_a_result_keeps_the_outer_value_that_it_points_to_alive():
    model = """main (float[n, n] x, bool c, int64 turns) => (float[n, n] y) {
      a = MatMul(x, x)
      b = If(c) <then_branch = t () => (float[] r) { r = Identity(a) },
                 else_branch = e () => (float[] s) { s = Neg(x) }>
      kept = Loop(turns, "", b) <body = l (int64 i, bool go, float[] v) => (bool on, float[] w) {
        on = Identity(go)
        w = Abs(v) }>
      p = MatMul(x, kept)
      q = MatMul(p, x)
      u = MatMul(q, p)
      y = MatMul(u, kept)
    }"""
    feeds = [{"x": floats(5, 5) / 3, "c": c, "turns": turns} for c in (True, False) for turns in (0, 2)]
    assert_matches_onnxruntime(model, *feeds)


def test_a_condition_that_the_ranges_decide_leaves_no_branch():
    model = """main (float[n] x) => (float[n] y) <int64 four = {4}> {
      n = Size(x)
      c = Less(n, four)
      y = If(c) <then_branch = t () => (float[] r) { r = Neg(x) }, else_branch = e () => (float[] s) { s = Exp(x) }>
    }"""
    compiled = assert_matches_onnxruntime(model, {"x": floats(9)}, flags=("--dim", "n=4..100"))
    assert [launch["nodes"] for launch in compiled.launches] == [["s"]]


@pytest.mark.parametrize(("wrong", "right"), [("then", "else"), ("else", "then")])
def test_a_branch_that_is_wrong_for_its_shapes_fails_only_when_taken(wrong, right):
    compiled = compile_model(f"""main (float[2, 3] x, bool c) => (float[] y) {{
      y = If(c) <{wrong}_branch = t () => (float[] bad) {{ bad = MatMul(x, x) }},
                 {right}_branch = e () => (float[] s) {{ s = Neg(x) }}>
    }}""")
    x = floats(2, 3)
    assert_same(compiled.run({"x": x, "c": right == "then"}), [-x])
    with pytest.raises(Refusal, match=r"node 'bad' \(MatMul\): cannot multiply \[2, 3\] by \[2, 3\]"):
        compiled.run({"x": x, "c": wrong == "then"})


def test_a_body_that_is_wrong_for_its_shapes_fails_only_when_run():
    compiled = compile_model("""main (float[2, 3] x, int64 turns) => (float[] y, float[] rows) {
      y, rows = Loop(turns, "", x) <body = l (int64 i, bool go, float[] v) => (bool go, float[] bad, float[2, 3] v) {
        bad = MatMul(v, v) }>
    }""")
    x = floats(2, 3)
    assert_same(compiled.run({"x": x, "turns": 0}), [x, floats(0, 2, 3)])
    with pytest.raises(Refusal, match="node 'bad'"):
        compiled.run({"x": x, "turns": 1})


def test_a_size_that_only_the_branches_check():
    model = """main (float[1, 1, n] x, float[1, 1, 40] w, bool c) => (float[] y) {
      e = Softmax(x)
      z = If(c) <then_branch = t () => (float[] p) { p = Conv(e, w) },
                 else_branch = f () => (float[] q) { q = Conv(x, w) }>
      s = Softmax(z)
      y = Concat <axis = 2> (s, e, s)
    }"""
    feeds = {"w": floats(1, 1, 40), "c": True}
    compiled = assert_matches_onnxruntime(model, feeds | {"x": floats(1, 1, 45)})
    with pytest.raises(Refusal, match=r"node 'p' \(Conv\)"):
        compiled.run(feeds | {"x": floats(1, 1, 2)})


def test_state_grows_until_an_early_exit():
    model = """main (float[n] x, int64 turns, bool starts, float limit) => (float[] y, float[] sums, int64[] numbers) {
      y, sums, numbers = Loop(turns, starts, x) <
        body = l (int64 i, bool go, float[] v) => (bool on, float[] w, float total, int64 number) {
          a = Abs(v)
          w = Concat <axis = 0> (a, x)
          total = ReduceSum <keepdims = 0> (a)
          on = Less(total, limit)
          number = Identity(i) }>
    }"""
    runs = [(3, 5, True, 1e9), (3, 2**63 - 1, True, 20), (0, 4, True, 1), (2, 0, True, 1), (2, -1, True, 1)]
    runs += [(2, 3, False, 1), (1, 300, True, 1e9)]
    feeds = [{"x": floats(n), "turns": t, "starts": s, "limit": np.float32(limit)} for n, t, s, limit in runs]
    assert_matches_onnxruntime(model, *feeds)


def test_a_loop_appends_without_copying_what_it_has():
    text = """main (int64 n, float[k] x) => (float[] y) { none = SequenceEmpty()
        all = Loop(n, "", none) <body = step (int64 i, bool c, seq(float[k]) before) => (bool d, seq(float[k]) after) {
            d = Identity(c) f = Cast<to = 1>(i) row = Add(x, f) after = SequenceInsert(before, row) }>
        y = ConcatFromSequence<axis = 0>(all) }"""
    compiled = assert_matches_onnxruntime(text, *({"n": np.array(n), "x": floats(k)} for n, k in [(1, 3), (300, 1000)]))
    if compiled.device == "cpu":
        feeds = {"n": np.array(300), "x": floats(1000)}
        report = compiled.report_on(feeds, "--profile", "--trace", compiled.path.with_suffix(".json"))
        assert sum(row["gbps"] * 1e9 * row["seconds"] for row in report["profile"]) < 20 * 300 * 4000


def test_a_growing_state_is_read_while_it_grows_and_starts_anew_in_an_outer_loop():
    text = """main (int64 n, float[k] x) => (float[] y, float[] sums) {
        y, sums = Loop(n, "", x) <body = outer (int64 i, bool c, float[] a) => (bool d, float[] halved, float s) {
            d = Identity(c)
            b = Loop(n, "", a) <body = inner (int64 j, bool e, float[] v) => (bool f, float[] longer) {
                f = Identity(e) peak = ReduceMax(v) both = Add(x, peak) longer = Concat<axis = 0>(v, both) }>
            s = ReduceSum<keepdims = 0>(a) halved = Tanh(b) }> }"""
    assert_matches_onnxruntime(text, *({"n": np.array(n), "x": floats(k)} for n, k in [(1, 3), (5, 3000)]))


def test_carried_values_and_their_sizes_change_places():
    model = """main (float[n] a, float[m] b, int64 turns) => (float[] p, float[] q, float[] r, float[] s) {
      p, q, r, s = Loop(turns, "", a, b, a, b) <
        body = l (int64 i, bool go, float[] t, float[] u, float[] v, float[] w)
                 => (bool on, float[] t2, float[] u2, float[] v2, float[] w2) {
          on = Identity(go)
          t2 = Identity(u)
          u2 = Identity(t)
          v2 = Concat <axis = 0> (w, t)
          w2 = Identity(v2) }>
    }"""
    assert_matches_onnxruntime(model, *({"a": floats(3), "b": floats(20), "turns": turns} for turns in range(5)))


def test_nested_loops_with_a_branch():
    model = """main (float[n, 4] x, int64 turns) => (float[] y, float[] rows) <int64 two = {2}> {
      y, rows = Loop(turns, "", x) <body = outer (int64 i, bool go, float[] v) => (bool on, float[] w, float[] row) {
        on = Identity(go)
        w = Loop(i, "", v) <body = inner (int64 k, bool go2, float[] s) => (bool on2, float[] t) {
          on2 = Identity(go2)
          early = Less(k, two)
          t = If(early) <then_branch = a () => (float[] p) { p = Add(s, x) },
                         else_branch = b () => (float[] q) { q = Softmax(s) }> }>
        row = Sub(w, v) }>
    }"""
    assert_matches_onnxruntime(model, {"x": floats(1, 4), "turns": 1}, {"x": floats(6, 4), "turns": 5})


def test_state_changes_its_rank():
    model = """main (float x, float[n] v, int64 turns) => (float[] y) {
      y = Loop(turns, "", x) <body = l (int64 i, bool go, float[] s) => (bool on, float[] t) {
        on = Identity(go)
        t = Add(s, v) }>
    }"""
    compiled = compile_model(model)
    x, v = np.array(2, np.float32), floats(3)
    assert_same(compiled.run({"x": x, "v": v, "turns": 0}), [x])
    assert_same(compiled.run({"x": x, "v": v, "turns": 2}), [x + v + v])


def test_a_scan_output_must_keep_its_shape():
    model = """main (float[n] x, int64[t] ends, int64 turns) => (float[] rows) <int64[1] zero = {0}> {
      rows = Loop(turns, "") <body = l (int64 i, bool go) => (bool on, float[] row) {
        on = Identity(go)
        at = Unsqueeze(i, zero)
        end = Gather(ends, at)
        row = Slice(x, zero, end) }>
    }"""
    feeds = {"x": floats(5), "ends": np.array([2, 2, 3])}
    compiled = assert_matches_onnxruntime(model, feeds | {"turns": 2})
    with pytest.raises(Refusal, match=r"node 'rows' \(Loop\): a scan output has shape \[3\] in turn 2, but had \[2\]"):
        compiled.run(feeds | {"turns": 3})


def test_scan_along_any_axis_in_either_direction():
    model = """main (float[k] first, float[t, k] a, float[k, u] b) => (float[] last, float[] p, float[] q) {
      last, p, q = Scan(first, a, b) <num_scan_inputs = 2, scan_input_axes = [0, -1], scan_input_directions = [0, 1],
        scan_output_axes = [-1, 0], scan_output_directions = [0, 1],
        body = s (float[k] v, float[k] x, float[k] y) => (float[k] w, float[k] r, float[k] z) {
          z = Mul(x, y)
          w = Add(v, z)
          r = Neg(w) }>
    }"""
    feeds = [{"first": floats(k), "a": floats(t, k), "b": floats(k, t)} for t, k in [(1, 1), (5, 3), (2, 19)]]
    compiled = assert_matches_onnxruntime(model, *feeds)
    empty = {"first": floats(2), "a": floats(0, 2), "b": floats(2, 0)}
    assert_same(compiled.run(empty), [floats(2), floats(2, 0), floats(0, 2)])
    with pytest.raises(Refusal, match="its scan inputs have the lengths 3 and 0"):
        compiled.run(empty | {"a": floats(3, 2)})


def test_scan_of_opset_8_has_a_batch_and_lengths():
    text = """main (int64[b] lengths, float[b, 2] first, float[b, t, 2] x) => (float[] last, float[] rows) {
      last, rows = Scan(lengths, first, x) <num_scan_inputs = 1, directions = [1],
        body = s (float[2] v, float[2] e) => (float[2] w, float[2] r) {
          w = Add(v, e)
          r = Identity(w) }>
    }"""
    feeds = {"lengths": np.array([4, 1, 3]), "first": floats(3, 2), "x": floats(3, 4, 2)}
    compiled = assert_matches_onnxruntime(model_from_text(text, 8), feeds)
    with pytest.raises(Refusal, match="a sequence's length is 5, but must be 0 to 4"):
        compiled.run(feeds | {"lengths": np.array([4, 5, 3])})


def test_seeded_noise_differs_from_turn_to_turn_and_repeats_from_run_to_run():
    compiled = compile_model("""main (float[n] x, int64 k) => (float[] y) {
        y = Loop(k, "") <body = outer (int64 i, bool go) => (bool on, float[] rows) {
            on = Identity(go)
            rows = Loop(k, "") <body = inner (int64 j, bool go2) => (bool on2, float[n] row) {
                on2 = Identity(go2) row = RandomUniformLike<seed = 3.0>(x) }> }> }""")
    (first,), (second,) = (compiled.run({"x": floats(5), "k": 3}) for _ in range(2))
    assert len(np.unique(first)) == 3 * 3 * 5
    np.testing.assert_array_equal(first, second)


def test_a_scan_output_whose_rank_the_run_decides():
    model = """main (float[h, w] x, int64 turns) => (float[] y) {
      y = Loop(turns, "") <body = body (int64 turn, bool going) => (bool still, float[] row) {
        still = Identity(going)
        row = Squeeze(x) }> }"""
    assert_matches_onnxruntime(model, *({"x": floats(h, 3), "turns": np.array(2)} for h in (1, 4)))
