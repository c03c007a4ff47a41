"""The examples, built against an installed tree that was then moved."""

import os
import re
import shutil
import subprocess

import pytest

from support import BIN, ROOT, call

SCALED = ["1", "20", "300", "4", "50", "600"]


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    call("cmake", "--install", BIN.parent, "--prefix", folder / "first")
    (folder / "first").rename(folder / "prefix")
    shutil.copytree(ROOT / "examples", folder / "examples")
    call("cmake", "-S", "examples", "-B", "out", "-GNinja", f"-DCMAKE_PREFIX_PATH={folder}/prefix", cwd=folder)
    call("cmake", "--build", "out", cwd=folder)
    call("prefix/bin/vm-compile", "examples/scale.onnxtxt", "-o", "scale.vmx", "--target", "native", cwd=folder)
    return folder


@pytest.mark.parametrize("program", ["run-c", "run-c-static", "run-cpp"])
def test_find_package(work, program):
    assert call(work / "out" / program, work / "scale.vmx").split() == SCALED


def test_library_finds_the_compiler_beside_itself(work):
    assert call(work / "out/run-c", work / "examples/scale.onnxtxt").split() == SCALED


def test_runtime_without_the_compiler_says_so(work):
    done = subprocess.run([work / "out/run-c-static", work / "examples/scale.onnxtxt"], capture_output=True, text=True)
    assert done.returncode == 1
    assert "needs the compiler" in done.stderr


@pytest.mark.parametrize("static", [False, True])
def test_pkg_config(work, static):
    (description,) = work.glob("prefix/**/vmx.pc")
    environment = os.environ | {"PKG_CONFIG_PATH": str(description.parent)}
    flags = call("pkg-config", "--cflags", "--libs", *["--static"] * static, "vmx", env=environment).split()
    if static:
        flags[flags.index("-lvmx")] = "-l:libvmx.a"
    else:
        environment["LD_LIBRARY_PATH"] = str(description.parents[1])
    call("cc", "-std=c99", "-pedantic", "-Wall", "-Werror", "examples/c/run.c", *flags, "-o", "run", cwd=work)
    assert call(work / "run", work / "scale.vmx", env=environment).split() == SCALED


def test_plugin(work):
    plugin = ("--plugin", "out/libkeep.so")
    call("prefix/bin/vm-compile", "examples/custom_operator/model.onnxtxt", "-o", "keep.vmx", *plugin, cwd=work)
    assert "float32[2] = 6 2" in call("prefix/bin/vm-run", "keep.vmx", "--input", "x=0,3,0.5,1", *plugin, cwd=work)
    assert "com.example.Keep (node 'keep')" in call("prefix/bin/vm-dump", "keep.vmx", cwd=work)


def test_libraries_export_the_api_and_nothing_else():
    def exported(name):
        return set(call("nm", "--dynamic", "--defined-only", "--just-symbols", BIN.parent / "lib" / name).split())

    declared = set(re.findall(r"^VMX_API .*?(vmx_\w+)\(", (ROOT / "bindings/c/vmx.h").read_text(), re.MULTILINE))
    assert exported("libvmx.so") == declared - {"vmx_plugin_operator"}
    assert exported("libvmx-compiler.so") == {"vmx_compiler_entry"}
