"""Compiles and runs a random graph, and shrinks one that fails."""

import ctypes
import mmap
import os
import resource
import tempfile
from contextlib import suppress
from pathlib import Path
from unittest import mock

import numpy as np
import onnx

import vmx
from tests.random_graphs.graph import RUNS
from tests.random_graphs.steps import generate

TARGETS = ("native", "x86-64-v2", "native", "x86-64-v3", "native", "x86-64-v3", "cuda")
TOLERANCE = 1e-4
"""Of the largest magnitude on the way to an output. Exact outputs have none."""


def guarded(array, at_end):
    """A copy that touches a page which may not be read."""
    page = mmap.PAGESIZE
    inner = -(-array.nbytes // page) * page
    memory = np.frombuffer(mmap.mmap(-1, inner + 2 * page), np.uint8)
    for start in (0, page + inner):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + start), page, 0) == 0
    start = page + (inner - array.nbytes) * at_end
    copy = memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def difference(got, output, run):
    want = output.arrays[run]
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return f"is {got.dtype}{got.shape}, not {want.dtype}{want.shape}"
    error = np.abs(got.astype(np.float64) - want).max(initial=0)
    return None if error <= (0 if output.is_exact else TOLERANCE * output.scale) else f"is off by {error:.3g}"


def failure_of(graph, outputs, target, threads, checks_memory=False):
    model, inputs = graph.model(outputs)
    try:
        environment = mock.patch.dict(os.environ, VMX_CHECK_MEMORY=str(int(checks_memory)))
        with environment, tempfile.TemporaryDirectory() as folder:
            path = vmx.compile(model, Path(folder, "model.vmx"), target=target, precision="fp32")
            loaded = vmx.load(path, threads=threads, device="cuda" if target == "cuda" else "cpu")
        for run in range(RUNS):
            arrays = [value.arrays[run] for value in inputs]
            with suppress(vmx.InvalidArgumentError):  # this run poisons the arena, and its sizes may not fit
                loaded.run([np.full_like(each, np.nan) if each.dtype.kind == "f" else each for each in arrays])
            for got, output in zip(loaded.run([guarded(each, run % 2) for each in arrays]), outputs, strict=True):
                if found := difference(got, output, run):
                    return f"{output.name} {found} in run {run}"
    except vmx.Error as error:
        return f"{type(error).__name__}: {error}"
    return None


def report_on(seed, target=None):
    """None if the seed's graph passes. Otherwise the fewest of its outputs, and so of its nodes, that still fail."""
    graph, outputs = generate(seed)
    setting = (target or TARGETS[seed % len(TARGETS)], 1 + seed % 2, seed % 3 != 0)
    if not (failure := failure_of(graph, outputs, *setting)):
        return None
    fewer = [[value] for value in graph.results] + [outputs[:count] for count in range(2, len(outputs))]
    for candidate in fewer:
        if found := failure_of(graph, candidate, *setting):
            outputs, failure = candidate, found
            break
    model, _ = graph.model(outputs)
    for weight in model.graph.initializer:
        if len(weight.raw_data) > 64:
            weight.raw_data = b""  # the seed brings them back
    return f"seed {seed}, {setting[0]}, {setting[1]} threads: {failure}\n{onnx.printer.to_text(model.graph)}"


def try_seeds(seeds, target, progress, failures):
    """The last two are numbers in shared memory."""
    resource.setrlimit(resource.RLIMIT_DATA, (4 << 30, 4 << 30))  # a step may propose a result of any size
    for seed in seeds:
        progress.value = seed
        if report := report_on(seed, target):
            print(report, flush=True)
            failures.value += 1
