"""What is wrong with a model, or with the inputs for one, is said in one clear message."""

import numpy as np
import onnx
import pytest

from support import ROOT, Refusal, assert_matches_onnxruntime, compile_model, floats, model_from_text

ADD = "main (float[n, 4] a, float[n, 4] b) => (float[n, 4] y) { y = Add (a, b) }"


def test_all_unsupported_operators_are_listed():
    text = """<ir_version: 8, opset_import: ["" : 18, "my" : 3]> main (float[n] x) => (float[n] y) {
      [first] a = my.Spin (x)
      [second] b = my.Spin (a)
      [third] y = Frobnicate (b)
    }"""
    with pytest.raises(Refusal) as refusal:
        compile_model(text)
    assert "my.Spin (opset 3): nodes 'first', 'second'" in str(refusal.value)
    assert "Frobnicate (opset 18): node 'third'" in str(refusal.value)


@pytest.mark.parametrize(
    ("inputs", "node", "message"),
    [
        ("float[3] a, float[4] b", "Add (a, b)", r"node 'y' \(Add\): the shapes \[3\] and \[4\] cannot be broadcast"),
        ("float[3] a, double[3] b", "Add (a, b)", "its operands are float32 and float64"),
        ("int32[3] a", "Sqrt (a)", "its input 'a' is int32, which Sqrt does not take"),
        ("float[2, 3] a", "MatMul (a, a)", r"cannot multiply \[2, 3\] by \[2, 3\]"),
        ("float[2, 3] a", "Softmax <axis = 2> (a)", "the axis 2 is out of range for rank 2"),
        ("int32[2] a, int64[1] b, float[1] c", "ScatterElements (a, b, c)", "its operands are int32 and float32"),
        ("float[2] a", 'Concat <axis = 0> (a, "", a)', "its input 1 .* is left out"),
        ("float[2] a", "Neg (missing)", "'missing'"),
    ],
)
def test_a_wrong_node_is_named(inputs, node, message):
    with pytest.raises(Refusal, match=message):
        compile_model(f"main ({inputs}) => (float[?] y) {{ y = {node} }}")


def test_statistics_are_not_kept_as_integers():
    text = "main (float[2] a) => (float[2] y, int32[1] mean) { y, mean = LayerNormalization <stash_type = 6> (a, a) }"
    with pytest.raises(Refusal, match="'stash_type' must be a floating-point type"):
        compile_model(text)


def test_inputs_must_keep_the_contract():
    model = compile_model(ADD, "--dim", "n=2..8")
    with pytest.raises(Refusal, match=r"input 'b' axis 0 is 7, but 'n' is 5 \(from input 'a' axis 0\)"):
        model.run({"a": floats(5, 4), "b": floats(7, 4)})
    with pytest.raises(Refusal, match=r"input 'a' axis 0 \('n'\) is 9, but the model was compiled for 2\.\.8"):
        model.run({"a": floats(9, 4), "b": floats(9, 4)})
    with pytest.raises(Refusal, match="input 'a' axis 1 is 3, but must be 4"):
        model.run({"a": floats(2, 3), "b": floats(2, 4)})


def test_unequal_sizes_of_one_name_are_refused_with_the_way_out():
    model = compile_model(ROOT / "tests/cases/one-dim-name-on-axes-that-differ.onnxtxt")
    with pytest.raises(Refusal, match=r"'keys' axis 0 is 5, but 'sequence' is 3 .*'queries'.*--ignore-dim-names"):
        model.run({"queries": floats(3, 2), "keys": floats(5, 2)})


def test_a_size_that_a_product_pins_is_refused_by_name():
    model = compile_model(ROOT / "tests/cases/matmul-pins-an-unknown-size.onnxtxt")
    with pytest.raises(Refusal, match=r"\(MatMul\): cannot multiply \[3, 11\] by \[12, 6\]"):
        model.run({"x": floats(3, 11)})


def test_a_dim_that_the_model_lacks_is_refused():
    with pytest.raises(Refusal, match="no input has a dimension called 'm'; the model has: n"):
        compile_model(ADD, "--dim", "m=3")


@pytest.mark.parametrize("index", [10, -11, 2**40])
def test_an_index_out_of_range_is_shown(index):
    model = compile_model("main (float[n] x, int64[k] at) => (float[k] y) { [pick] y = Gather (x, at) }")
    with pytest.raises(Refusal, match=rf"node 'pick' \(Gather\): the index {index} is out of range .* size 10"):
        model.run({"x": floats(10), "at": np.array([0] * 20 + [index, 3])})


def test_external_data_is_read_by_offset_and_length(tmp_path):
    text = "main (float[n, 40] x) => (float[n, 30] y) { p = MatMul (x, w)  y = Add (p, b) }"
    model = model_from_text(text, weights={"w": floats(40, 30), "b": floats(30)})
    path = tmp_path / "model.onnx"
    onnx.save(model, path, save_as_external_data=True, location="weights", size_threshold=0)
    assert_matches_onnxruntime(path, {"x": floats(3, 40)})
    (tmp_path / "weights").write_bytes(bytes(100))
    with pytest.raises(Refusal, match="lies past the end of 'weights'"):
        compile_model(path)
