"""No text from a model or a command line reaches the terminal with a control character in it."""

import json
import re
import subprocess

import numpy as np
import onnx
import pytest

import vmx
from support import BIN, model_from_text

ODD = "\x1b[31m\r\x07\x7f\x9b\nforged"


def assert_harmless(text):
    assert "forged" in text
    assert not re.search(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]|\nforged", text)


def said_by(name, *arguments):
    done = subprocess.run([BIN / name, *arguments], capture_output=True)
    assert done.returncode in (0, 1, 2)
    return (done.stdout + done.stderr).decode()


def odd_model(operator="Gather"):
    model = model_from_text("main (float[n] x, int64[m] i) => (float[m] y) { y = Gather(x, i) }")
    graph, node = model.graph, model.graph.node[0]
    graph.input[0].name = node.input[0] = "x" + ODD
    graph.output[0].name = node.output[0] = "y" + ODD
    graph.input[0].type.tensor_type.shape.dim[0].dim_param = "n" + ODD
    graph.name = model.producer_name = node.name = ODD
    model.metadata_props.add(key=ODD, value=ODD)
    node.op_type = operator
    return model


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    source = tmp_path_factory.mktemp("odd") / "model.onnx"
    onnx.save(odd_model(), source)
    return vmx.compile({ODD: source}, source.with_suffix(".vmx"), target="native")


@pytest.mark.parametrize(
    "command",
    [
        ["vm-dump", "--shapes", "--bytecode"],
        ["vm-dump", "--shapes", "--bytecode", "--json"],
        ["vm-run", "--json"],
        ["vm-run", "--profile", "--trace", ODD],
        ["vm-run", "--bench", "--dim", f"n{ODD}=2..3"],
        ["vm-run", "--input", f"x{ODD}=doubles.npy", "--input", "i=0", "--expect", "right.npz"],
        ["vm-run", "--input", f"x{ODD}=2", "--input", "i=0", "--expect", "right.npz"],
        ["vm-run", "--input", "i=1000"],
        ["vm-run", "--input", ODD],
        ["vm-run", "--function", "absent"],
        ["vm-run", "--threads", ODD],
    ],
    ids=ascii,
)
def test_commands(compiled, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    np.save("doubles.npy", [1.0])
    np.savez("right.npz", np.float32([1]))
    assert_harmless(said_by(command[0], compiled, *command[1:]))


def test_json_keeps_the_names(compiled):
    assert json.loads(said_by("vm-dump", compiled, "--json"))["functions"][0]["outputs"][0]["name"] == "y" + ODD


def test_refusal_of_a_compile(tmp_path):
    onnx.save(odd_model(ODD), tmp_path / "model.onnx")
    assert_harmless(said_by("vm-compile", tmp_path / "model.onnx"))
    assert_harmless(said_by("vm-compile", tmp_path / ODD))


@pytest.mark.parametrize("x", [np.zeros(1), [[1], [2, 3]], "text", np.zeros(0, np.float32)], ids=ascii)
def test_python_errors(compiled, x):
    with pytest.raises(vmx.Error) as caught:
        vmx.load(compiled).run([x, [0]])
    assert_harmless(str(caught.value))
