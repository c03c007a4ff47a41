"""VMX and ONNX Runtime on one model in one process, taking turns. The zoo and the speed fuzzer time with this."""

import math
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnxruntime

import vmx
from benchmarks.catalogue.model import Feeds

FEWEST_ROUNDS = 7


@dataclass(frozen=True)
class Result:
    seconds: float
    peer_seconds: float
    ratio: float
    """The median over the rounds of the peer's time over VMX's."""
    error: float
    """Of the worst output: the norm of the difference, over the norm of the peer's."""


def distance(got: Any, want: Any) -> float:
    if np.shape(got) != np.shape(want):
        return math.inf
    got, want = (
        np.nan_to_num(np.asarray(got, "d"), posinf=1e30, neginf=-1e30),
        np.nan_to_num(np.asarray(want, "d"), posinf=1e30, neginf=-1e30),
    )
    return float(np.sqrt(np.square(got - want).sum() / max(np.square(want).sum(), 1e-300)))


class Duel:
    def __init__(self, model: bytes, threads: int = 1) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 4
        # A spinning pool would take the cores from the engine whose turn comes next.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        start = time.process_time()
        self.peer = onnxruntime.InferenceSession(model, options)
        middle = time.process_time()
        self.ours = vmx.load(model, threads=threads)
        self.peer_load_seconds = middle - start
        self.load_seconds = time.process_time() - middle

    def race(self, feeds: Feeds, seconds: float) -> Result:
        runs: tuple[Callable[[], Any], ...] = (lambda: self.ours.run(feeds), lambda: self.peer.run(None, feeds))
        error = max(map(distance, runs[0](), runs[1]()))
        times: tuple[list[float], list[float]] = ([], [])
        end = time.perf_counter() + seconds
        while len(times[0]) < FEWEST_ROUNDS or time.perf_counter() < end:
            for run, taken in zip(runs, times, strict=True):
                start = time.perf_counter()
                run()
                taken.append(time.perf_counter() - start)
        ratio = statistics.median(theirs / ours for ours, theirs in zip(*times, strict=True))
        return Result(min(times[0]), min(times[1]), ratio, error)
