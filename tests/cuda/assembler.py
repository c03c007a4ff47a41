"""Assembles the PTX of a .vmx with the toolkit's ptxas."""

import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from support import run_tool


def toolkit(name):
    """The path of one of NVIDIA's programs."""
    return (
        shutil.which(name)
        or shutil.which(f"/usr/local/cuda/bin/{name}")
        or pytest.skip("the CUDA toolkit is not installed")
    )


def assemble(path):
    """Fails if a module is refused for sm_80 or sm_90, or if a product or an attention spills registers."""
    spills = {}
    with tempfile.TemporaryDirectory() as folder:
        run_tool("vm-dump", path, "--extract", folder)
        for module in Path(folder).glob("*.ptx"):
            for card in ("sm_80", "sm_90"):
                command = [toolkit("ptxas"), "-v", "-arch", card, module, "-o", module.with_suffix(".cubin")]
                done = subprocess.run(command, capture_output=True, text=True)
                assert done.returncode == 0, done.stderr
                for kernel, size in re.findall(r"properties for (\w+)\n.* (\d+) bytes spill stores", done.stderr):
                    spills[kernel, card] = int(size)
    assert spills, "there are no kernels"
    assert not {key: size for key, size in spills.items() if size and re.match("matmul|conv|attention", key[0])}
