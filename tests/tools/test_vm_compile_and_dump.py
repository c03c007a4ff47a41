import json
import os
import pty
import shutil
import subprocess

import numpy as np
import onnx
import pytest

import vmx
from support import BIN, ROOT, Refusal, assert_same, compile_model, floats, model_from_text, run_tool


@pytest.fixture
def source(tmp_path):
    return shutil.copyfile(ROOT / "examples/scale.onnxtxt", tmp_path / "my modèle.onnxtxt")


def test_default_is_a_portable_file_beside_the_model(source, tmp_path):
    assert run_tool("vm-compile", source) == ""
    run_tool("vm-dump", source.with_suffix(".vmx"), "--extract", tmp_path / "code")
    images = sorted((tmp_path / "code").iterdir())
    assert [image.name for image in images] == ["x86-64-v2.elf", "x86-64-v3.elf", "x86-64-v4.elf"]
    assert all(image.read_bytes().startswith(b"\x7fELF") for image in images)


def test_dim_range_is_enforced(source):
    compiled = compile_model(source, "--dim", "rows=2..4")
    assert "float32[2, 3]" in run_tool("vm-run", compiled.path)
    with pytest.raises(Refusal, match="rows"):
        run_tool("vm-run", compiled.path, "--dim", "rows=5")


@pytest.mark.parametrize(
    ("status", "arguments", "text"),
    [
        (2, ["--target", "arm"], "arm"),
        (2, ["--precision", "fp8"], "no precision 'fp8'"),
        (2, ["--dim", "rows=4..2"], "LO <= HI"),
        (2, ["--dim", "columns=4"], "columns"),
        (1, ["--plugin", "absent.so"], "cannot load the plug-in"),
    ],
)
def test_refusal_leaves_no_file(source, tmp_path, status, arguments, text):
    with pytest.raises(Refusal, match=text) as caught:
        run_tool("vm-compile", source, *arguments)
    assert caught.value.status == status
    assert list(tmp_path.iterdir()) == [source]


def test_does_not_overwrite_the_model(source):
    with pytest.raises(Refusal, match="both the model and the output"):
        run_tool("vm-compile", source, "-o", source)


def test_progress_shows_only_on_a_terminal(source):
    command = [BIN / "vm-compile", source, "--target", "native"]
    assert subprocess.run(command, capture_output=True, check=True).stderr == b""
    screen, terminal = pty.openpty()
    subprocess.run(command, stderr=terminal, check=True)
    assert b"%" in os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)


def test_dump_keeps_odd_names_as_text(tmp_path):
    name = 'a="{0}"\\\n%s'
    model = model_from_text("main (float[n] x) => (float[n] y) { y = Neg(x) }")
    model.graph.input[0].name = model.graph.node[0].input[0] = name
    onnx.helper.set_model_props(model, {"license": "none"})
    compiled = compile_model(model)
    dump = json.loads(run_tool("vm-dump", compiled.path, "--json", "--shapes", "--bytecode"))
    (function,) = dump["functions"]
    assert function["inputs"] == [{"name": name, "dtype": "float32", "shape": ["n"], "dynamic_rank": False}]
    assert "n" in [symbol["name"] for symbol in function["symbols"]]
    assert "launch" in function["bytecode"]
    assert dump["metadata"]["properties"] == {"license": "none"}
    shown = name.replace("\n", "\\n")
    assert f"{shown}: float32[n]" in run_tool("vm-dump", compiled.path, "--shapes", "--bytecode")
    assert "= -1 -2" in run_tool("vm-run", compiled.path, "--input", f"{name}=1,2")


def test_dump_refuses_an_onnx_model(source):
    with pytest.raises(Refusal, match="is not a VMX executable"):
        run_tool("vm-dump", source)


@pytest.mark.parametrize("tool", ["vm-compile", "vm-run", "vm-dump"])
def test_manual_names_every_flag(tool):
    manual = (ROOT / "docs/commands.md").read_text()
    flags = {word for word in run_tool(tool, "--help").replace(",", " ").split() if word.startswith("--")}
    assert "--version" in flags
    assert [flag for flag in flags if flag not in manual] == []


def test_functions_in_one_file_share_their_weights(tmp_path):
    weights, x = floats(128, 128), floats(3, 128)
    for name, step in (("up", "Relu"), ("down", "Neg")):
        text = f"main (float[n, 128] x) => (float[n, 128] y) {{ a = MatMul(x, w) y = {step}(a) }}"
        (tmp_path / f"{name}.onnx").write_bytes(model_from_text(text, weights={"w": weights}).SerializeToString())
    both = tmp_path / "both.vmx"
    run_tool("vm-compile", f"up={tmp_path}/up.onnx", f"down={tmp_path}/down.onnx", "-o", both)
    assert json.loads(run_tool("vm-dump", both, "--json"))["weights"]["count"] == 1
    assert vmx.load(both).functions == ["up", "down"]
    assert_same(vmx.load(both, function="down").run([x]), [-x @ weights], atol=1e-4)
    np.savez(tmp_path / "up.npz", x=x, y=np.maximum(x @ weights, 0))
    run_tool(
        "vm-run",
        both,
        "--function",
        "up",
        "--input",
        tmp_path / "up.npz",
        "--expect",
        tmp_path / "up.npz",
        "--atol",
        1e-4,
    )
    with pytest.raises(Refusal, match=r"sideways.*up.*down"):
        run_tool("vm-run", both, "--function", "sideways")
