"""Arithmetic on integer data wraps, also where the data comes from sizes. Sizes themselves stay free."""

import numpy as np
import pytest

from support import Refusal, assert_matches_onnxruntime, assert_same, compile_model, floats, model_from_text

INT64_FACTOR, INT32_FACTOR = 6364136223846793005, 1103515245
LENGTHS = [{"x": floats(n)} for n in (1, 2, 7, 3000)]


def from_length(body, result="int64", **constants):
    """A model in which `n` is the length of the input, and `r` its positions."""
    text = f"main (float[length] x) => ({result}[] y) {{ n = Size(x) r = Range(zero, n, one) {body} }}"
    return model_from_text(text, weights={"zero": 0, "one": 1} | constants)


@pytest.mark.parametrize("source", ["r", "n"])
@pytest.mark.parametrize("last", ["Mod(p, m)", "Div(p, m)", "Div(p, k)", "Max(p, m)", "Abs(p)"])
def test_an_int64_product_wraps(source, last):
    model = from_length(f"p = Mul({source}, k) y = {last}", k=INT64_FACTOR, m=1009)
    assert_matches_onnxruntime(model, *LENGTHS)


@pytest.mark.parametrize("source", ["r", "n"])
def test_a_power_without_any_large_constant_wraps(source):
    body = f"a = Mul({source}, {source}) b = Mul(a, a) c = Mul(b, b) y = Less(c, zero)"
    assert_matches_onnxruntime(from_length(body, "bool"), *LENGTHS)


@pytest.mark.parametrize("source", ["r", "n"])
@pytest.mark.parametrize("factor", [INT32_FACTOR, 1_000_000])
def test_an_int32_product_wraps(source, factor):
    model = from_length(f"i = Cast<to = 6>({source}) p = Mul(i, k) y = Cast<to = 7>(p)", k=np.int32(factor))
    assert_matches_onnxruntime(model, *LENGTHS)


def test_a_sum_near_the_end_of_int64_wraps():
    assert_matches_onnxruntime(from_length("s = Add(r, k) y = Min(s, k)", k=2**63 - 3), *LENGTHS)


def test_a_hash_of_a_loop_counter_wraps():
    text = """main (int64 n) => (int32[] y) {
        y = Loop(n, "") <body = g (int64 i, bool go) => (bool on, int32 h) {
            on = Identity(go) j = Cast<to = 6>(i) h = Mul(j, k) }> }"""
    assert_matches_onnxruntime(model_from_text(text, weights={"k": np.int32(INT32_FACTOR)}), {"n": 9})


def test_a_hash_picks_rows():
    body = "a = Mul(r, k) p = Mul(r, a) row = Mod(p, m) y = Gather(table, row)"
    assert_matches_onnxruntime(from_length(body, "float", k=INT64_FACTOR, m=64, table=floats(64)), *LENGTHS)


@pytest.mark.parametrize(("code", "factor"), [(7, np.int64(INT64_FACTOR)), (6, np.int32(INT32_FACTOR))])
def test_a_hash_may_become_a_size(code, factor):
    body = f"i = Cast<to = {code}>(n) p = Mul(i, k) h = Mod(p, m) count = Cast<to = 7>(h) y = Range(zero, count, one)"
    assert_matches_onnxruntime(from_length(body, k=factor, m=factor.dtype.type(11)), *LENGTHS)


def test_a_size_that_wraps_even_for_small_inputs_is_computed_as_data():
    body = "i = Cast<to = 6>(n) d = Sub(far, i) p = Mul(d, k) h = Mod(p, m) c = Cast<to = 7>(h) y = Range(zero, c, one)"
    constants = {"far": np.int32(21802837), "k": np.int32(131073), "m": np.int32(11)}
    assert_matches_onnxruntime(from_length(body, **constants), *LENGTHS)


def test_a_choice_of_a_huge_number_may_become_a_size():
    body = "c = Less(n, two) w = Where(c, n, huge) h = Mod(w, m) y = Range(zero, h, one)"
    assert_matches_onnxruntime(from_length(body, two=2, huge=2602887312412327384, m=17), *LENGTHS)


def test_a_range_with_a_huge_step_can_be_tiled():
    body = "s = Range(zero, end, step) times = Shape(x) y = Tile(s, times)"
    assert_matches_onnxruntime(from_length(body, end=2**62, step=2**56 - 1), *LENGTHS[:3])


def flattening(code):
    text = f"""main (float[h, w] x) => (float[] y) {{
        s = Shape(x) t = Cast<to = {code}>(s) a, b = Split<num_outputs = 2>(t) p = Mul(a, b)
        target = Cast<to = 7>(p) flat = Reshape(x, target) y = Relu(flat) }}"""
    return compile_model(text)


@pytest.mark.parametrize("code", [6, 7])
def test_a_product_of_sizes_needs_no_kernel(code):
    compiled, x = flattening(code), floats(3, 5)
    assert_same(compiled.run({"x": x}), [x.clip(0).ravel()])
    assert len(compiled.launches) == 1


def test_a_size_that_leaves_int32_is_refused():
    with pytest.raises(Refusal, match="does not fit in int32"):
        flattening(6).report("--dim", "h=65536", "--dim", "w=65536", "--dry-run")
