"""Starts the programs that a wheel holds in vmx/bin."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn


def _start(name: str) -> NoReturn:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and a new program would inherit that
    os.execv(Path(__file__).parent / "bin" / name, [name, *sys.argv[1:]])


def vm_compile() -> NoReturn:
    _start("vm-compile")


def vm_run() -> NoReturn:
    _start("vm-run")


def vm_dump() -> NoReturn:
    _start("vm-dump")
