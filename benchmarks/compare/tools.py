"""The project's own programs, as the benchmark calls them."""

import functools
import json
import subprocess
import time
from pathlib import Path

import numpy as np

from benchmarks.catalogue.model import Feeds
from benchmarks.catalogue.sources import ROOT


def call(program: str, *arguments: object) -> str:
    """Returns what a program of the build prints, or raises RuntimeError with its complaint."""
    done = subprocess.run([ROOT / "build/bin" / program, *map(str, arguments)], capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr.strip() or f"{program} ended with status {done.returncode}")
    return done.stdout


def compile_model(model: Path, output: Path, *flags: str) -> float:
    """Returns the seconds that the whole command took."""
    start = time.perf_counter()
    call("vm-compile", model, "-o", output, "--target", "native", *flags)
    return time.perf_counter() - start


def arena_bytes(executable: Path, feeds: Feeds) -> int | None:
    """None for a model whose sizes depend on data, which a dry run cannot know."""
    inputs = executable.with_suffix(".npz")
    np.savez(inputs, allow_pickle=False, **feeds)
    try:
        report = call("vm-run", executable, "--input", inputs, "--dry-run", "--json")
    except RuntimeError:
        return None
    return int(json.loads(report)["arena_bytes"])


@functools.cache
def peak_flops(threads: int) -> float:
    return float(call("vmx-floors", "--threads", threads))


@functools.cache
def read_bandwidth(threads: int, megabytes: int) -> float:
    return float(call("vmx-floors", "--threads", threads, "--read", megabytes * 10**6))
