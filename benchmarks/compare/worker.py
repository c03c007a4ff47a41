"""One engine with one model, in a process of its own."""

import multiprocessing
import re
import threading
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

import numpy as np

from benchmarks.compare import engines

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

BURST = 3
SHORTEST_BURST = 0.01
LONGEST_SPIN = 1.0


def memory_status(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())[0])


def other_threads_run() -> bool:
    for task in Path("/proc/self/task").iterdir():
        try:
            state = (task / "stat").read_text().rpartition(")")[2].split()[0]
        except OSError:  # the thread has just ended
            continue
        if state == "R" and int(task.name) != threading.get_native_id():
            return True
    return False


def settle() -> None:
    """Waits for the engine's threads to stop spinning, or they would take cores from the next engine's turn."""
    deadline = time.monotonic() + LONGEST_SPIN
    while time.monotonic() < deadline:
        time.sleep(0.001)
        if not other_threads_run():
            return


class Session:
    """What lives in the worker's process. Times are in seconds."""

    run: engines.Run
    feeds: dict[str, Any]
    _resident_at_start: int

    def load(self, engine: str, path: Path, threads: int) -> float:
        self._resident_at_start = memory_status("VmRSS")
        engines.import_library(engine)
        start = time.perf_counter()
        self.run = engines.load(engine, path, threads)
        return time.perf_counter() - start

    def first_run(self, feeds: dict[str, Any], warm_up: dict[str, Any] | None = None) -> float:
        """Makes `feeds` the current inputs and times one run, after an untimed one on `warm_up`."""
        self.feeds = feeds
        if warm_up is not None:
            self.run(warm_up)
        return self._timed_run()

    def outputs(self) -> list[Any]:
        return [np.asarray(output) for output in self.run(self.feeds)]

    def burst(self) -> list[float]:
        """Runs that take microseconds are warm only in a stream of many."""
        times = [self._timed_run() for _ in range(BURST)]
        while sum(times) < SHORTEST_BURST:
            times.append(self._timed_run())
        return times

    def peak_memory(self) -> int:
        """Bytes by which the resident set, mapped files included, has grown at most since before the import."""
        return memory_status("VmHWM") - self._resident_at_start

    def _timed_run(self) -> float:
        start = time.perf_counter()
        self.run(self.feeds)
        return time.perf_counter() - start


_session = Session()


def _serve(method: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    try:
        return method(_session, *arguments, **keywords)
    except Exception as error:
        raise RuntimeError(str(error)) from None  # the engines' own exception types may not pickle
    finally:
        settle()


class Worker:
    """Calls the methods of a Session in another process. A failure, or a crash there, raises RuntimeError."""

    def __init__(self) -> None:
        self._process = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))

    def call(
        self,
        method: Callable[Concatenate[Session, Parameters], Result],
        *arguments: Parameters.args,
        **keywords: Parameters.kwargs,
    ) -> Result:
        result: Result = self._process.submit(_serve, method, *arguments, **keywords).result()
        return result

    def close(self) -> None:
        self._process.shutdown()
