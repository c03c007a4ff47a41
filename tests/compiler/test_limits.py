"""A model past a stated limit is refused for that reason, under a cap on memory and time. One at the limit works."""

import re

import numpy as np
import onnx
import pytest
from onnx import helper

from support import Refusal, compile_model, floats, model_from_text, run_tool

CAPPED = ("prlimit", f"--as={3 << 30}", "--cpu=60")


@pytest.fixture
def refusal(tmp_path):
    def refuse(model, *flags, command="vm-compile"):
        if isinstance(model, str):
            (tmp_path / "model.onnx").write_text(f'<ir_version: 8, opset_import: ["" : 18, "my" : 1]> {model}')
        else:
            onnx.save(model, tmp_path / "model.onnx")
        with pytest.raises(Refusal) as caught:
            run_tool(command, tmp_path / "model.onnx", *flags, under=CAPPED)
        assert len(str(caught.value)) < 2000
        return str(caught.value)

    return refuse


def of_rank(rank):
    return f"main (float{[1] * (rank - 1) + [3]} x) => (float[] y) {{ y = Neg (x) }}"


def calling(depth, calls=1):
    """Functions that each call the next one `calls` times. The last one negates."""
    header = '<domain: "my", opset_import: ["" : 18, "my" : 1]>'
    text = "main (float[n] x) => (float[n] y) { y = my.F1 (x) }"
    for k in range(1, depth):
        body = " ".join(f"x{call + 1} = my.F{k + 1} (x{call})" for call in range(calls))
        text += f"{header} F{k} (x0) => (x{calls}) {{ {body} }}"
    return text + f"{header} F{depth} (x) => (y) {{ y = Neg (x) }}"


def nested(depth):
    branch = "inner () => (float[n] y{0}) {{ y{0} = {1} }}"
    node = "Neg (x)"
    for k in range(depth):
        node = f"If <then_branch = {branch.format(k, node)}, else_branch = {branch.format(k, 'Abs (x)')}> (c)"
    return f"main (float[n] x, bool c) => (float[n] y) {{ y = {node} }}"


def test_rank(refusal):
    x = floats(*[1] * 15, 3)
    np.testing.assert_array_equal(compile_model(of_rank(16)).run({"x": x})[0], -x)
    assert "rank 17" in refusal(of_rank(17))
    assert "rank 50000" in refusal(of_rank(50_000))
    assert "rank 65" in refusal("main (float[1] x, int64[65] shape) => (float[] y) { y = Expand (x, shape) }")


def test_call_depth(refusal):
    model = compile_model(f'<ir_version: 8, opset_import: ["" : 18, "my" : 1]> {calling(64)}')
    assert model.run({"x": np.float32([2])})[0] == -2
    assert "nested more than 64 deep" in refusal(calling(65))
    assert "nested more than 64 deep" in refusal(calling(20_000))


def test_nesting(refusal):
    assert compile_model(nested(30)).run({"x": np.float32([2]), "c": True})[0] == -2
    assert re.search("deep|depth", refusal(nested(65)))
    assert "not valid ONNX text" in refusal(nested(3000))


@pytest.mark.full
def test_graph_size(refusal):
    assert "more than 1048576 nodes" in refusal(calling(40, calls=2))
    model = model_from_text("main (float[n] x) => (float[n] y) { y = Neg (x) }")
    node = helper.make_graph([helper.make_node("Neg", ["x"], ["y"])], "", [], []).SerializeToString()
    model.graph.MergeFromString(node * (1 << 20))
    assert "more than 1048576 nodes" in refusal(model)


def test_expression_size(refusal):
    """A tensor whose k sizes are each the sum of two has a count of 2^k terms."""
    inputs = ", ".join(f"float[a{k}] x{k}, float[b{k}] y{k}" for k in range(14))
    body = " ".join(f"c{k} = Concat <axis=0> (x{k}, y{k}) s{k} = Shape (c{k})" for k in range(14))
    sizes = ", ".join(f"s{k}" for k in range(14))
    text = f"main ({inputs}) => (float[] z) {{ {body} shape = Concat <axis=0> ({sizes}) z = ConstantOfShape (shape) }}"
    assert "4096 terms" in refusal(text)


@pytest.mark.full
def test_expression_depth(refusal):
    """Each step drops an element if there is one, and adds any number, so its size holds the one before."""
    body = " ".join(f"a{k} = Slice (x{k}, one, end) x{k + 1} = Concat <axis=0> (a{k}, more)" for k in range(5000))
    constants = f"<int64[1] one = {{1}}, int64[1] end = {{{2**63 - 1}}}>"
    assert "more than 256 deep" in refusal(
        f"main (float[n] x0, float[m] more) => (float[k] x5000) {constants} {{ {body} }}"
    )


@pytest.mark.parametrize("size", [2**25, 2**32, 2**62])
def test_sizes_that_overflow(refusal, size):
    fixed = f"main (float[1] x) => (float[] y) <int64[2] s = {{{size}, {size}}}> {{ y = Expand (x, s) }}"
    given = "main (float[1] x, int64[2] s) => (float[] y) { y = Expand (x, s) }"
    for message in (refusal(fixed), refusal(given, "--input", f"s={size},{size}", command="vm-run")):
        assert re.search(rf"'y'.*(2\^48|{2**48})|64 bits", message), message


def test_memory_limit(refusal):
    model = "main (int64[1] s) => (float[n] y) { y = ConstantOfShape (s) }"
    message = refusal(model, "--input", f"s={2**40}", "--memory-limit", 100, command="vm-run")
    assert f"needs at least {2**42} bytes, but the context's memory limit is {100 << 20}" in message
    assert f"cannot allocate {2**42} bytes" in refusal(model, "--input", f"s={2**40}", command="vm-run")
