"""Times the engines on one model, in alternating turns."""

import math
import os
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random

from benchmarks.catalogue.model import Array, Feeds, Model, Shape, format_shape
from benchmarks.compare import tools
from benchmarks.compare.engines import BASELINE, OPTIMISED, ROUNDED, ROUNDING_ENGINES, VMX, load, prepare
from benchmarks.compare.reference import Reference, mean_error, relative_error, run_reference
from benchmarks.compare.results import TOLERANCE, Compilation, Row, Series, Startup, Timing
from benchmarks.compare.worker import Session, Worker


@dataclass(frozen=True)
class Case:
    shape: Shape
    feeds: Feeds
    reference: Reference
    metric: Callable[[Sequence[Array], Sequence[Array]], float] = relative_error
    tolerance: float = TOLERANCE

    def error_of(self, engine: str, outputs: Sequence[Array]) -> float:
        return (mean_error if engine in ROUNDING_ENGINES else self.metric)(outputs, self.reference.outputs)


def make_cases(model: Model, shapes: Sequence[Shape]) -> list[Case]:
    all_feeds = [model.inputs(shape) for shape in shapes]
    references = run_reference((model.unquantised or model).path(), all_feeds)
    if model.unquantised is None:
        return list(map(Case, shapes, all_feeds, references))
    # One rounding that falls the other way changes all that follow, so two right engines differ about as much from
    # each other as from fp32. Each is therefore held to fp32, and may be a quarter further from it than the baseline.
    baseline = load(BASELINE, model.path(), 1)
    return [
        Case(shape, feeds, replace(exact, flops=0), mean_error, 1.25 * mean_error(baseline(feeds), exact.outputs))
        for shape, feeds, exact in zip(shapes, all_feeds, references, strict=True)
    ]


class Contest:
    """The engines that are still running one model at one thread count. One that fails drops out."""

    def __init__(self, series: Series, first_feeds: Feeds) -> None:
        self._series = series
        self._first_feeds = first_feeds
        self._workers: dict[str, Worker] = {}
        self._order = Random(0)

    def enter(self, engine: str, path: Path) -> None:
        worker = self._workers[engine] = Worker()
        with self._turn(engine):
            load = worker.call(Session.load, engine, path, self._series.threads)
            self._series.engines[engine] = Startup(load, worker.call(Session.first_run, self._first_feeds))

    def race(self, case: Case, rounds: int) -> None:
        threads, work = self._series.threads, case.reference
        bandwidth = tools.read_bandwidth(threads, math.ceil(work.bytes_read / 1e6))
        row = Row(
            format_shape(case.shape),
            work.flops,
            work.bytes_read,
            tools.peak_flops(threads),
            bandwidth,
            tolerance=case.tolerance,
        )
        timings = {}
        for engine, worker in self._shuffled():
            with self._turn(engine):
                new_shape = worker.call(Session.first_run, case.feeds, self._first_feeds)
                timings[engine] = Timing(case.error_of(engine, worker.call(Session.outputs)), new_shape)
        for _ in range(rounds):
            for engine, worker in self._shuffled():
                with self._turn(engine):
                    timings[engine].bursts.append(worker.call(Session.burst))
        for engine, worker in self._workers.items():
            row.engines[engine] = timings[engine]
            self._series.engines[engine].peak_memory = worker.call(Session.peak_memory)
        self._series.rows.append(row)

    def close(self) -> None:
        for worker in self._workers.values():
            worker.close()

    def _shuffled(self) -> list[tuple[str, Worker]]:
        """A new order each round, so that no engine always follows the same other one."""
        return self._order.sample(list(self._workers.items()), len(self._workers))

    @contextmanager
    def _turn(self, engine: str) -> Iterator[None]:
        try:
            yield
        except RuntimeError as error:
            self._series.failures[engine] = str(error)
            self._workers.pop(engine).close()


@contextmanager
def confined_to(cpu_count: int) -> Iterator[None]:
    """Gives every process started within the same CPUs, since those of a shared machine differ in speed."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed)[-cpu_count:])
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def describe_compilation(seconds: float, executable: Path, cases: Sequence[Case]) -> Compilation:
    arenas = [tools.arena_bytes(executable, case.feeds) for case in cases]
    return Compilation(seconds, executable.stat().st_size, None if None in arenas else max(a or 0 for a in arenas))


def measure(
    model: Model, shapes: Sequence[Shape], engines: Sequence[str], thread_counts: Sequence[int], rounds: int
) -> Iterator[Series]:
    cases = make_cases(model, shapes)
    with tempfile.TemporaryDirectory() as folder:
        paths, failures, compilation = {}, {}, None
        for engine in (engine for engine in engines if engine != OPTIMISED or model.transformer):
            start = time.perf_counter()
            try:
                paths[engine] = prepare(engine, model, Path(folder))
                if engine == VMX:
                    compilation = describe_compilation(time.perf_counter() - start, paths[VMX], cases)
            except RuntimeError as error:
                failures[engine] = str(error)
        for threads in thread_counts:
            series = Series(model.name, threads, compilation, failures=dict(failures))
            with confined_to(threads), closing(Contest(series, model.inputs(model.first_shape))) as contest:
                for engine, path in paths.items():
                    contest.enter(engine, path)
                for case in cases:
                    contest.race(case, rounds)
            yield series


def vmx_is_right(series: Series) -> bool:
    ours = {VMX, ROUNDED}
    verdicts = (row.is_right(engine) for row in series.rows for engine in ours & row.engines.keys())
    return ours.isdisjoint(series.failures) and all(verdicts)
