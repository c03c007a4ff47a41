"""Installs the applications, with PyTorch's CPU build from conda-forge, into a Python environment of their own."""

import asyncio
import fcntl
import os
import subprocess
import sys
from pathlib import Path

import rattler

REQUIREMENTS = Path(__file__).with_name("requirements.txt")
FOLDER = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "vmx/applications")
NEW_TOKENIZERS = FOLDER / "tokenizers"
"""The Ray examples need a newer one than optimum allows."""


async def create(prefix):
    wanted = [f"python {sys.version_info.major}.{sys.version_info.minor}.*", "pip", "pytorch-cpu"]
    records = await rattler.solve(["conda-forge"], wanted, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix, show_progress=False)


def python():
    """The path of its interpreter."""
    FOLDER.mkdir(parents=True, exist_ok=True)
    interpreter, installed = FOLDER / "environment/bin/python", FOLDER / "installed.txt"
    with (FOLDER / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not installed.exists() or installed.read_text() != REQUIREMENTS.read_text():
            asyncio.run(create(FOLDER / "environment"))
            install = interpreter, "-m", "pip", "install", "--quiet", "--no-compile"
            subprocess.run([*install, "-r", REQUIREMENTS], check=True)
            subprocess.run([*install, "--no-deps", "--target", NEW_TOKENIZERS, "tokenizers>=1"], check=True)
            installed.write_text(REQUIREMENTS.read_text())
    return interpreter


if __name__ == "__main__":
    print(python())
