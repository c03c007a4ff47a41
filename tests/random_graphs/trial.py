"""Compiles and runs a random graph, and shrinks one that fails."""

import os
import random
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import numpy as np
import onnx

import vmx
from tests.aarch64 import remote
from tests.random_graphs.graph import RUNS
from tests.random_graphs.guard_pages import guarded

TARGETS = ("native", "x86-64-v2", "native", "x86-64-v3", "native", "x86-64-v3", "cuda")
MOST_THREADS = 64


@dataclass(frozen=True)
class Setting:
    target: str = "native"
    threads: int = 1
    checks_memory: bool = False


def setting_for(seed, graph, target=None):
    target = target or TARGETS[seed % len(TARGETS)]
    choices = random.Random(f"threads {seed}")
    threads = choices.choice([1, 2, choices.randint(3, 8), choices.randint(9, MOST_THREADS)])
    if target == "cuda":
        target, threads = ("cuda", 1) if graph.allows_cuda else ("native", threads)
    return Setting(target, threads, checks_memory=seed % 3 != 0)


def load(graph, model, setting):
    """The model on the setting's threads, and on one thread if that is another number."""
    environment = mock.patch.dict(os.environ, VMX_CHECK_MEMORY=str(int(setting.checks_memory)))
    with environment, tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.vmx")
        vmx.compile(model, path, target=setting.target, precision="fp32", winograd=graph.allows_winograd)
        device = "cuda" if setting.target == "cuda" else "cpu"
        opened = remote.Model if setting.target == "aarch64" else vmx.load
        loaded = opened(path, threads=setting.threads, device=device)
        return loaded, opened(path, threads=1, device=device) if setting.threads > 1 else None


def failure_of(graph, outputs, setting):
    model, inputs = graph.model(outputs)
    try:
        loaded, serial = load(graph, model, setting)
        for run in range(RUNS):
            arrays = [value.arrays[run] for value in inputs]
            with suppress(vmx.InvalidArgumentError):  # this run poisons the arena, and its sizes may not fit
                loaded.run([np.full_like(each, np.nan) if each.dtype.kind == "f" else each for each in arrays])
            results = loaded.run([guarded(each, run % 2) for each in arrays])
            for got, alone, output in zip(results, serial.run(arrays) if serial else results, outputs, strict=True):
                want = output.arrays[run]
                if (got.dtype, got.shape) != (want.dtype, want.shape):
                    return f"{output.name} is {got.dtype}{got.shape}, not {want.dtype}{want.shape} in run {run}"
                if got.tobytes() != alone.tobytes():
                    return f"{output.name} has other bits on one thread in run {run}"
                if found := graph.difference(got, output, run, loaded):
                    return f"{output.name} {found} in run {run}"
    except vmx.Error as error:
        return f"{type(error).__name__}: {error}"
    return None


def text_of(model):
    """A large constant shows only its type and shape; the seed brings its elements back."""
    graph = model.graph
    for weight in [each for each in graph.initializer if len(each.raw_data) > 64]:
        graph.value_info.append(onnx.helper.make_tensor_value_info(weight.name, weight.data_type, weight.dims))
        graph.initializer.remove(weight)
    return onnx.printer.to_text(graph)


def report_on(graph, outputs, setting):
    """None if the graph passes. Otherwise the fewest of its outputs, and so of its nodes, that still fail."""
    if not (failure := failure_of(graph, outputs, setting)):
        return None
    fewer = [[value] for value in graph.suspects()] + [outputs[:count] for count in range(2, len(outputs))]
    for candidate in fewer:
        if found := failure if candidate == outputs else failure_of(graph, candidate, setting):
            outputs, failure = candidate, found
            break
    return f"{setting.target}, {setting.threads} threads: {failure}\n{text_of(graph.model(outputs)[0])}"
