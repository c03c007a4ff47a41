"""A model that is loaded from ONNX is compiled again for a run that breaks an assumption. A .vmx refuses that run."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

import vmx
from support import assert_same, floats, model_from_text, run_onnxruntime, run_tool

W = floats(4, 3)
NO_RANK = model_from_text("main (float[] x) => (float[] y) { y = MatMul(x, w) }", weights={"w": W})
SCALAR = model_from_text("main (float[n] x, float t) => (float[] y) { y = Mul(x, t) }")
NAMES = model_from_text("main (float[n] a, float[n] b) => (float[] y) { y = Concat <axis=0> (a, b) }")
DEFAULT = model_from_text(
    "main (float[n, 4] x, float[4, k] w, float[n, 1] b) => (float[] y) { p = MatMul(x, w) y = Add(p, b) }",
    weights={"w": W},
)
RESHAPE = model_from_text(
    """main (float[a, 4] x, float[n] sizes) => (float[] y) <int64[1] one = {1}, int64[1] four = {4}> {
    n = Shape(sizes)  rows = Sub(n, one)  shape = Concat <axis=0> (rows, four)  r = Reshape(x, shape)  y = MatMul(r, w)
}""",
    weights={"w": W},
)
ROWS = {"x": floats(2, 4), "b": floats(2, 1)}


@pytest.mark.parametrize(
    ("model", "all_feeds", "refusal"),
    [
        (NO_RANK, [{"x": floats(*shape, 4)} for shape in [(2,), (), (3, 1, 2), (5,)]], "no declared rank.*--shape x="),
        (SCALAR, [{"x": floats(3), "t": floats(*shape)} for shape in [(), (1,), (2, 1)]], "'t' has rank 2"),
        (NAMES, [{"a": floats(2), "b": floats(n)} for n in (2, 3, 2, 0)], "--ignore-dim-names"),
        (DEFAULT, [ROWS, ROWS | {"w": floats(4, 7)}, ROWS, ROWS | {"w": -W}], "'w' is an initializer"),
        (RESHAPE, [{"x": floats(3, 4), "sizes": floats(n)} for n in (4, 1, 0)], "--exact-reshape"),
    ],
)
def test_each_call_gives_what_onnxruntime_gives(tmp_path, model, all_feeds, refusal):
    onnx.save(model, path := tmp_path / "model.onnx")
    expected = run_onnxruntime(path, *all_feeds)
    with pytest.raises(vmx.Error, match=refusal):
        vmx.load(vmx.compile(path, tmp_path / "model.vmx", target="native")).run(all_feeds[-1])
    np.savez(tmp_path / "run.npz", **all_feeds[-1], y=expected[-1][0])
    run_tool("vm-run", path, "--input", tmp_path / "run.npz", "--expect", tmp_path / "run.npz")

    session = vmx.InferenceSession(path)
    path.unlink()
    with ThreadPoolExecutor(4) as pool:
        for got, want in zip(
            pool.map(lambda feeds: session.run(None, feeds), all_feeds * 3), expected * 3, strict=True
        ):
            assert_same(got, want)


def test_the_options_give_the_same_ahead_of_time(tmp_path):
    onnx.save(NO_RANK, tmp_path / "model.onnx")
    run_tool("vm-compile", tmp_path / "model.onnx", "--target", "native", "--shape", "x=batch,?,4")
    assert vmx.load(tmp_path / "model.vmx").inputs[0].shape == ("batch", None, 4)
    assert vmx.load(NO_RANK, shapes={"x": [2, 4]}).outputs[0].shape == (2, 3)
    with pytest.raises(vmx.InvalidArgumentError, match="a shape is given for 'z', but the model's inputs are: x"):
        vmx.load(NO_RANK, shapes={"z": [1]})
    exact = vmx.load(vmx.compile(RESHAPE, tmp_path / "exact.vmx", target="native", exact_reshape=True))
    assert exact.run([floats(3, 4), floats(0)])[0].shape == (3, 3)


def test_sizes_that_do_not_fit_without_their_names_are_reported_by_name():
    model = vmx.load(model_from_text("main (float[n] a, float[n] b) => (float[] y) { y = Add(a, b) }"))
    assert model.run([floats(3), floats(1)])[0].shape == (3,)
    with pytest.raises(vmx.InvalidArgumentError, match="input 'b' axis 0 is 2, but 'n' is 3"):
        model.run([floats(3), floats(2)])


def test_variants_are_bounded_and_come_back():
    model = vmx.load(model_from_text("main (float[] x) => (float[] y) { y = Neg(x) }"))
    for rank in [*range(11), 0]:
        assert model.run([np.ones((1,) * rank, "f")])[0].shape == (1,) * rank


def test_a_variant_is_never_made_from_other_weights(tmp_path):
    onnx.save(
        model_from_text("main (float[] x) => (float[] y) { y = Add(x, w) }", weights={"w": floats(512)}),
        tmp_path / "model.onnx",
        save_as_external_data=True,
        location="weights",
    )
    model = vmx.load(tmp_path / "model.onnx")
    first = model.run([floats(512)])
    (tmp_path / "weights").write_bytes(bytes(2048))
    assert_same(model.run([floats(512)]), first)
    with pytest.raises(vmx.FileError, match="has changed or gone since it was loaded"):
        model.run([floats(1, 512)])


def test_strings_that_the_model_does_not_know_pass_through():
    text = "main (string[n] a, string[n] b) => (bool[n] e, string[n] y) { e = Equal(a, b) y = Where(e, a, other) }"
    model = vmx.load(model_from_text(text, 19, {"other": np.array("else", object)}))
    same, y = model.run([["x", "nul\0", "else", "é"], np.array(["x", "nul", "else", "é"])])
    assert (same.tolist(), y.dtype, y.tolist()) == ([True, False, True, True], object, ["x", "else", "else", "é"])
    with pytest.raises(vmx.InvalidArgumentError, match="'a' is float32, but the model takes string"):
        model.run([floats(1), ["x"]])
