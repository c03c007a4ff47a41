"""The commands on a machine that fails them: a disk that fills, a kill, and a CPU that is older than the file."""

import os
import re
import signal
import subprocess

import numpy as np
import onnx
import pytest

from support import BIN, ROOT, Refusal, compile_model, floats, model_from_text, run_onnxruntime, run_tool
from support.networks import resnet

CPUS = {"x86-64-v2": "Nehalem", "x86-64-v3": "Haswell"}


@pytest.fixture
def recompile(tmp_path):
    """The arguments that write a model of 64 MB over a file that holds "old"."""
    text = "main (int64[n] ids) => (float[n] y) { y = Gather (table, ids) }"
    onnx.save(model_from_text(text, weights={"table": floats(16 << 20)}), tmp_path / "model.onnx")
    (tmp_path / "model.vmx").write_text("old")
    return tmp_path / "model.onnx", "--target", "native"


def test_a_full_disk_leaves_the_old_file(recompile, tmp_path):
    """A limit on the size of files fails a write halfway, as a full disk does."""
    limited = ("prlimit", f"--fsize={8 << 20}")
    with pytest.raises(Refusal, match=r"cannot write '.*model\.vmx': File too large"):
        run_tool("vm-compile", *recompile, under=limited)
    assert (tmp_path / "model.vmx").read_text() == "old"
    assert {path.name for path in tmp_path.iterdir()} == {"model.onnx", "model.vmx"}


def test_a_full_disk_is_reported_wherever_it_is_met(tmp_path):
    """The limit rises through the size of the file."""
    failed = set()
    for limit in range(1 << 10, 40 << 10, 3 << 10):
        try:
            run_tool(
                "vm-compile",
                ROOT / "examples/scale.onnxtxt",
                "-o",
                tmp_path / "a.vmx",
                under=("prlimit", f"--fsize={limit}"),
            )
        except Refusal as refusal:
            failed.add(re.search(r"cannot write '.*/(.*)': File too large", str(refusal))[1])
    assert failed == {"a.vmx"}
    assert "float32" in run_tool("vm-run", tmp_path / "a.vmx", "--verify")


def kill_while_writing(arguments, folder, how):
    """Says whether the signal came while the temporary file was there."""
    (folder / "model.vmx").write_text("old")
    with subprocess.Popen([BIN / "vm-compile", *arguments]) as process:
        while process.poll() is None and not list(folder.glob(".vmx-*")):
            pass
        if process.returncode is None:
            os.kill(process.pid, signal.SIGSTOP)
            os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        is_in_time = bool(list(folder.glob(".vmx-*")))
        process.send_signal(how)
        process.send_signal(signal.SIGCONT)
    assert process.returncode in ((-how,) if is_in_time else (0, -how))
    return is_in_time


def test_a_kill_while_writing_leaves_the_old_file(recompile, tmp_path):
    assert any(kill_while_writing(recompile, tmp_path, signal.SIGKILL) for _ in range(20))
    assert (tmp_path / "model.vmx").read_text() == "old"


def test_a_request_to_end_waits_for_the_write(recompile, tmp_path):
    assert any(kill_while_writing(recompile, tmp_path, signal.SIGTERM) for _ in range(20))
    assert "float32[1]" in run_tool("vm-run", tmp_path / "model.vmx", "--verify", "--input", "ids=0")
    assert not list(tmp_path.glob(".vmx-*"))


def test_verify_refuses_a_flipped_weight(recompile, tmp_path):
    run_tool("vm-compile", *recompile)
    content = np.memmap(tmp_path / "model.vmx", np.uint8)
    content[content.size // 2] ^= 1
    content.flush()
    with pytest.raises(Refusal, match="its weights fail their checksum"):
        run_tool("vm-run", tmp_path / "model.vmx", "--verify")


@pytest.fixture(scope="module")
def portable():
    return compile_model(resnet(), "--target", "portable")


@pytest.mark.parametrize("level", CPUS)
def test_an_older_cpu_runs_a_portable_file(portable, tmp_path, level):
    images = floats(1, 3, 24, 20)
    np.savez(tmp_path / "case.npz", images=images, logits=run_onnxruntime(portable.source, {"images": images})[0][0])
    flags = ("--input", tmp_path / "case.npz", "--expect", tmp_path / "case.npz", "--json")
    assert level in run_tool("vm-run", portable.path, *flags, under=("qemu-x86_64", "-cpu", CPUS[level]))


@pytest.mark.parametrize(
    ("target", "cpu", "advice"),
    [
        ("x86-64-v4", "Haswell", "x86-64-v3 at most; compile it with --target portable"),
        ("x86-64-v3", "Nehalem", "x86-64-v2 at most; compile it with --target portable"),
        ("portable", "core2duo", "VMX needs x86-64-v2"),
    ],
)
def test_a_cpu_that_lacks_the_instructions_gets_a_message(target, cpu, advice):
    model = compile_model("main (float[n] x) => (float[n] y) { y = Exp (x) }", "--target", target)
    with pytest.raises(Refusal, match=advice):
        run_tool("vm-run", model.path, under=("qemu-x86_64", "-cpu", cpu))


def test_a_cpu_below_every_level_gets_a_message_for_an_onnx_model_too():
    model = compile_model("main (float[n] x) => (float[n] y) { y = Exp (x) }")
    with pytest.raises(Refusal, match="VMX needs x86-64-v2"):
        run_tool("vm-run", model.source, under=("qemu-x86_64", "-cpu", "core2duo"))
