"""Runs the commands in build/."""

import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BIN = ROOT / "build/bin"


class Refusal(Exception):  # noqa: N818
    """A command turned its input down in good order. The text is its message."""

    def __init__(self, status, message):
        super().__init__(message)
        self.status = status


def run_tool(name, *arguments, under=(), folder=BIN):
    """Returns standard output. A crash or an internal error is never a Refusal, so no test can expect one.

    `under` is a command that runs it, such as prlimit or qemu.
    """
    command = [*under, str(folder / name), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=300)
    if done.returncode in (1, 2) and "internal error" not in done.stderr and "Sanitizer" not in done.stderr:
        raise Refusal(done.returncode, done.stderr)
    if done.returncode:
        raise AssertionError(f"{name} ended with status {done.returncode}:\n{done.stderr}")
    return done.stdout


def call(*command, **options):
    """Runs any other program, which must succeed, and returns its standard output."""
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
