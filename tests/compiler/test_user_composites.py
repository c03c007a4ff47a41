import pytest

from support import Refusal, assert_matches_onnxruntime, compile_model, floats

HEADER = '<domain: "my", opset_import: ["" : 18]>'
SCALE_SHIFT = f"{HEADER} ScaleShift (x, a, b) => (y) {{ t = Mul (x, a)  y = Add (t, b) }}"
FEEDS = {"x": floats(3, 5), "z": floats(3, 5, seed=1)}


@pytest.fixture
def composites_of(tmp_path):
    """Checks the results of a graph from x and z to y that is compiled with some patterns."""

    def check(patterns, nodes):
        (tmp_path / "patterns.onnxtxt").write_text(patterns, newline="\r\n", encoding="utf-8-sig")
        text = f"main (float[n, m] x, float[n, m] z) => (float[?, ?] y) {{ {nodes} }}"
        flags = ("--composite", tmp_path / "patterns.onnxtxt")
        return assert_matches_onnxruntime(text, FEEDS, flags=flags).composites

    return check


def test_a_match_is_named_whatever_the_order_of_operands(composites_of):
    assert composites_of(SCALE_SHIFT, "t = Mul (x, z)  y = Add (z, t)") == ["ScaleShift"]


def test_an_inner_value_that_is_used_outside_prevents_a_match(composites_of):
    assert composites_of(SCALE_SHIFT, "t = Mul (x, z)  u = Add (t, z)  y = Sub (u, t)") == []


def test_a_match_that_would_make_a_cycle_is_left_alone(composites_of):
    both = f"{HEADER} Both (x, a, b) => (t, y) {{ t = Mul (x, a)  y = Add (t, b) }}"
    assert composites_of(both, "t = Mul (x, z)  b = Neg (t)  y = Add (t, b)") == []
    assert "Both" in composites_of(both, "t = Mul (x, z)  b = Neg (t)  u = Add (t, z)  y = Sub (u, b)")


def test_a_broadcast_of_the_result_may_follow(composites_of):
    nodes = "t = Mul (x, z)  u = Add (t, z)  m = ReduceMean (u)  s = Shape (u)  e = Expand (m, s)  y = Mul (u, e)"
    assert "ScaleShift" in composites_of(SCALE_SHIFT, nodes)


def test_a_stated_attribute_must_be_equal(composites_of):
    pattern = f"{HEADER} Soft (x) => (y) {{ t = Neg (x)  y = Softmax <axis = -1> (t) }}"
    assert "Soft" in composites_of(pattern, "t = Neg (x)  y = Softmax (t)")
    assert "Soft" not in composites_of(pattern, "t = Neg (x)  y = Softmax <axis = 0> (t)")


def test_a_broken_pattern_is_named(tmp_path):
    (tmp_path / "broken").write_text(f"{HEADER} F (x) => (y) {{ y = Add (x, w) }}")
    with pytest.raises(Refusal, match="broken' are not valid: nothing defines 'w'"):
        compile_model("main (float[n] x) => (float[n] y) { y = Neg (x) }", "--composite", tmp_path / "broken")
