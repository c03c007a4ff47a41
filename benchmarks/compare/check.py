"""Compares an engine's outputs with ONNX Runtime's, and times nothing."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

from benchmarks.catalogue.model import Model, Shape, format_shape
from benchmarks.compare.engines import prepare
from benchmarks.compare.measure import Case, make_cases
from benchmarks.compare.results import tolerance_of
from benchmarks.compare.worker import Session, Worker


def errors(engine: str, model: Model, cases: Sequence[Case], threads: int) -> Iterator[float]:
    with tempfile.TemporaryDirectory() as folder, closing(Worker()) as worker:
        worker.call(Session.load, engine, prepare(engine, model, Path(folder)), threads)
        for case in cases:
            worker.call(Session.first_run, case.feeds)
            yield case.error_of(engine, worker.call(Session.outputs))


def check(model: Model, shapes: Sequence[Shape], engines: Sequence[str], threads: int) -> bool:
    """Prints a line for each engine, and says whether all of them agree with the reference."""
    cases = make_cases(model, shapes)
    all_agree = True
    for engine in engines:
        try:
            found = list(errors(engine, model, cases, threads))
            verdict = (
                "ok"
                if all(error <= tolerance_of(engine, case.tolerance) for error, case in zip(found, cases, strict=True))
                else "WRONG"
            )
            detail = "  ".join(f"{format_shape(s)}: {error:.1e}" for s, error in zip(shapes, found, strict=True))
        except RuntimeError as error:
            verdict, detail = "FAILED", str(error)
        print(f"{model.name:18}{engine:13}{verdict:8}{detail}", flush=True)
        all_agree &= verdict == "ok"
    return all_agree
