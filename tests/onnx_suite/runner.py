"""Runs cases in a worker process, so that a crash or a hang costs one case."""

import enum
import multiprocessing
import os
import re
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from onnx.reference import ReferenceEvaluator

from .cases import RANDOM, with_symbolic_sizes

ROOT = Path(__file__).resolve().parents[2]
SECONDS_PER_CASE = 300


class Outcome(enum.StrEnum):
    PASSED = "passed"
    REFUSED = "refused"
    OTHER_NUMBERS = "drew other random numbers"
    DISPUTED = "as ONNX's reference evaluator, not as expected"
    NOT_CARRIED = "not run, as its Python API cannot carry a type"
    WRONG = "wrong"
    CRASHED = "crashed"


class NotCarriedError(Exception):
    """The engine has loaded the model, but NumPy has no type of its own for an input or an output."""


class Result(NamedTuple):
    outcome: Outcome
    detail: str = ""


def run_cases(cases, engine="vmx", symbolic=False):
    """Yields each case with its Result. `engine` is "vmx", "cuda", "arm" or "onnxruntime"."""
    context = multiprocessing.get_context("spawn")
    pending = list(reversed(cases))
    while pending:
        ours, theirs = context.Pipe()
        worker = context.Process(target=_serve, args=(theirs, engine, symbolic), daemon=True)
        worker.start()
        theirs.close()
        try:
            ours.recv()  # a worker that cannot start is no case's fault
            while pending:
                case = pending.pop()
                ours.send(case)
                if not ours.poll(SECONDS_PER_CASE):
                    yield case, Result(Outcome.CRASHED, "it did not end")
                    break
                try:
                    result = ours.recv()
                except EOFError:
                    worker.join()
                    yield case, Result(Outcome.CRASHED, f"the process ended with status {worker.exitcode}")
                    break
                yield case, result
        finally:
            worker.kill()
            worker.join()
            ours.close()


def surprises_in(results):
    """Of pairs of a case and its Result, those that known_misses.txt does not foretell, by name."""
    lines = [line.split() for line in Path(__file__).with_name("known_misses.txt").read_text().splitlines()]
    known = {words[1]: Outcome[words[0]] for words in lines if words and words[0] != "#"}

    def is_foretold(case, outcome):
        if case.out_of_scope:
            return outcome not in (Outcome.WRONG, Outcome.CRASHED)
        return outcome == known.get(case.name, Outcome.PASSED)

    return {case.name: result for case, result in results if not is_foretold(case, result.outcome)}


def compare(got, want, rtol, atol):
    """Raises AssertionError unless they agree as ONNX's own runner demands, and integers exactly."""
    if want is None:
        assert got is None, "a value where none is expected"
    elif isinstance(want, list):
        assert isinstance(got, list | tuple), "a tensor where a sequence is expected"
        assert len(got) == len(want), f"{len(got)} values for {len(want)}"
        for ours, theirs in zip(got, want, strict=True):
            compare(ours, theirs, rtol, atol)
    else:
        assert isinstance(got, np.ndarray), f"{type(got).__name__} where a tensor is expected"
        want = want.astype(object) if want.dtype.kind == "U" else want
        assert (got.dtype, got.shape) == (want.dtype, want.shape), (
            f"{got.dtype}{got.shape} for {want.dtype}{want.shape}"
        )
        if "float" in want.dtype.name:
            rtol = max(rtol, 2**-6) if want.dtype.name == "bfloat16" else rtol
            np.testing.assert_allclose(got.astype(np.float64), want.astype(np.float64), rtol, atol)
        else:
            np.testing.assert_array_equal(got, want)


def _vmx(device):
    sys.path.insert(0, str(ROOT / "build/python"))
    import vmx

    def is_refusal(error):
        return isinstance(error, vmx.Error) and not isinstance(error, vmx.InternalError)

    def load_on_arm(model):
        from tests.aarch64 import remote

        with tempfile.TemporaryDirectory() as folder:
            return remote.Model(vmx.compile(model, Path(folder, "model.vmx"), target="aarch64"), threads=1).run

    if device == "arm":
        return load_on_arm, is_refusal
    return (lambda model: vmx.load(model, device=device, precision="fp32", threads=1).run), is_refusal


def _onnxruntime():
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.set_default_logger_severity(4)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1

    def load(model):
        session = onnxruntime.InferenceSession(model, options)
        names = [each.name for each in session.get_inputs()]
        types = [each.type for each in session.get_inputs() + session.get_outputs()]

        def run(inputs):
            if any(re.search(r"bfloat16|float[468]|int[24]\b", each, re.IGNORECASE) for each in types):
                raise NotCarriedError
            return session.run(None, dict(zip(names, inputs, strict=False)))

        return run

    return load, lambda error: True


def _reference_dissents(case, outputs):
    """Whether ONNX's own evaluator fails the test too, and gives `outputs`: the model cannot give what is expected."""
    try:
        evaluator = ReferenceEvaluator(case.model)
        feeds = [dict(zip(evaluator.input_names, inputs, strict=False)) for inputs, _ in case.data_sets]
        reference = [evaluator.run(None, each) for each in feeds]
        compare(outputs, reference, case.rtol, case.atol)
    except Exception:
        return False
    try:
        compare(reference, [want for _, want in case.data_sets], case.rtol, case.atol)
    except AssertionError:
        return True
    return False


def _judge(case, load, is_refusal, symbolic):
    try:
        run = load(with_symbolic_sizes(case.model) if symbolic else case.model)
        outputs = [run(inputs) for inputs, _ in case.data_sets]
    except NotCarriedError:
        return Result(Outcome.NOT_CARRIED)
    except Exception as error:
        return Result(Outcome.REFUSED if is_refusal(error) else Outcome.CRASHED, f"{type(error).__name__}: {error}")
    try:
        compare(outputs, [want for _, want in case.data_sets], case.rtol, case.atol)
    except AssertionError as error:
        if case.out_of_scope == RANDOM:
            return Result(Outcome.OTHER_NUMBERS, str(error))
        return Result(Outcome.DISPUTED if _reference_dissents(case, outputs) else Outcome.WRONG, str(error))
    return Result(Outcome.PASSED)


def _serve(connection, engine, symbolic):
    load, is_refusal = _onnxruntime() if engine == "onnxruntime" else _vmx("cpu" if engine == "vmx" else engine)
    connection.send("ready")
    while True:
        connection.send(_judge(connection.recv(), load, is_refusal, symbolic))
