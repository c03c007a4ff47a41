"""What each release has left in a folder here still works. Those files are never changed or made again."""

import hashlib
import os
import re
import struct
import sys
from pathlib import Path

import pytest

from support import BIN, ROOT, Refusal, call, run_tool
from support.levels import LEVELS, cap_level

HERE = Path(__file__).parent
LIB = BIN.parent / "lib"
DIGESTS = {
    "v1": "9a3ae28653afb513381b9f0576698f016655c831d9680e606fbce38492b31a62",
    "v1.1": "988937099644af169540fdd79cf170ba844565513131086ec215468faf912318",
}


@pytest.fixture(params=DIGESTS)
def release(request):
    return HERE / request.param


@pytest.fixture(params=[*LEVELS, "cuda"])
def device(request, monkeypatch):
    if request.param == "cuda":
        return "cuda"
    cap_level(request.param, monkeypatch)
    return "cpu"


def lines_of(path):
    return path.read_text().splitlines()


def test_its_files_are_unchanged(release):
    digest = hashlib.sha256()
    for path in sorted(release.glob("*.*")):
        digest.update(path.name.encode() + path.read_bytes())
    assert digest.hexdigest() == DIGESTS[release.name], "mend the change, and not the release's files"


def test_its_functions_give_what_onnxruntime_gave(release, device):
    cases = sorted(release.glob("*.npz"))
    assert cases
    for case in cases:
        flags = ("--function", case.stem.rpartition("-")[0], "--input", case, "--expect", case, "--device", device)
        run_tool("vm-run", release / "functions.vmx", *flags, "--verify")


def test_a_file_with_an_operator_runs(device):
    release = HERE / "v1"
    flags = ("--input", "x=0,-3,2,-1", "--plugin", LIB / "libkeep.so", "--device", device)
    assert "float32[2] = 6 2" in run_tool("vm-run", release / "keep.vmx", *flags)
    assert "com.example.Keep" in run_tool("vm-dump", release / "keep.vmx", "--bytecode", "--shapes")


@pytest.mark.parametrize(("source", "compiler"), [("program.c", "cc -std=c99"), ("program.cc", "c++ -std=c++17")])
def test_its_compiled_programs_work(release, tmp_path, source, compiler):
    linking = ("-L", LIB, "-lvmx", f"-Wl,-rpath,{LIB}")
    call(*compiler.split(), "-Wall", "-Werror", "-I", ROOT / "bindings/c", release / source, *linking, cwd=tmp_path)
    assert call(tmp_path / "a.out", tmp_path / "written.vmx", cwd=release) == "done\n"


def test_its_python_program_works(release, tmp_path):
    environment = os.environ | {"PYTHONPATH": str(BIN.parent / "python")}
    assert call(sys.executable, "program.py", tmp_path / "written.vmx", cwd=release, env=environment) == "done\n"


def test_the_header_keeps_its_binary_interface(release):
    assert call("cc", "-std=c11", "-Werror", "-fsyntax-only", "-I", ROOT / "bindings/c", release / "abi.c") == ""


def test_the_library_keeps_its_symbols(release):
    exported = call("nm", "--dynamic", "--defined-only", "--just-symbols", LIB / "libvmx.so.1").split()
    assert set(lines_of(release / "symbols.txt")) <= set(exported)


def test_the_schema_conforms(release, tmp_path):
    assert call("flatc", "--conform", release / "vmx.fbs", "--cpp", ROOT / "format/vmx.fbs", cwd=tmp_path) == ""


def test_opcodes_keep_their_numbers_and_operands(release):
    rows = re.findall(r'^  X\(\w+, +"(\w+)", +"([^"]*)"', (ROOT / "format/opcodes.h").read_text(), re.MULTILINE)
    frozen = lines_of(release / "opcodes.txt")
    assert [" ".join(row).strip() for row in rows[: len(frozen)]] == frozen


def test_the_commands_keep_their_flags(release):
    helps = {command: run_tool(command, "--help") for command in ("vm-compile", "vm-run", "vm-dump")}
    for command, flag in map(str.split, lines_of(release / "flags.txt")):
        assert re.search(rf"{flag}(?![\w-])", helps[command]), f"{command} has lost {flag}"


@pytest.mark.parametrize("command", ["vm-run", "vm-dump"])
def test_a_newer_format_is_refused_by_its_version(tmp_path, command):
    """Whatever follows the magic and the version."""
    (tmp_path / "new.vmx").write_bytes((HERE / "v1/keep.vmx").read_bytes()[:8] + struct.pack("<Q", 1000) + bytes(100))
    with pytest.raises(Refusal, match=r"has format version 1000, but this runtime reads up to \d+; update VMX"):
        run_tool(command, tmp_path / "new.vmx")
