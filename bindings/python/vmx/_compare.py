"""python -m vmx compare: whether VMX agrees with onnxruntime on a model, and how much faster it is."""

import argparse
import collections
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from vmx import _native, _original
from vmx._errors import Error, InvalidArgumentError, UnsupportedError
from vmx._model import Model, load
from vmx._sample_inputs import sample_inputs

SECONDS = 3
SLOWEST_KERNELS = 5


def compare(words: list[str]) -> int:
    """Returns 0 if the engines agree, 1 if not, and 2 if they could not be compared."""
    parser = argparse.ArgumentParser(
        prog="python -m vmx compare", description="Runs a model on VMX and on onnxruntime."
    )
    parser.add_argument("model", help="an ONNX model")
    parser.add_argument(
        "--input", action="append", default=[], help="NAME=FILE.npy or FILE.npz; the others are generated"
    )
    parser.add_argument("--dim", action="append", default=[], metavar="NAME=N", help="a size of the generated inputs")
    parser.add_argument("--threads", type=int, default=0, help="for both (default: one for each physical core)")
    parser.add_argument(
        "--tolerance", type=float, default=1e-3, help="of an output's largest magnitude (default: 1e-3)"
    )
    arguments = parser.parse_args(words)
    try:
        return 0 if _report(arguments) else 1
    except (Error, OSError, ValueError) as error:
        print(f"{parser.prog}: {error}", file=sys.stderr)
        return 2


def _report(arguments: argparse.Namespace) -> bool:
    original = _original.module()
    if original is None:
        raise UnsupportedError("there is no onnxruntime to compare with; install it with pip")
    ours = load(arguments.model, threads=arguments.threads)
    feeds = sample_inputs(ours, _read_inputs(arguments.input), _read_dims(arguments.dim, ours))
    for name, value in feeds.items():
        print(f"input {name!r}: {value.dtype}{list(value.shape)}")
    options = original.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = arguments.threads, 3
    try:
        theirs = original.InferenceSession(arguments.model, options, ["CPUExecutionProvider"])
        expected = theirs.run(None, feeds)
    except Exception as error:
        raise UnsupportedError(f"VMX runs the model, but onnxruntime does not: {error}") from error

    differences = [max(_differences(got, want), default=0) for got, want in zip(ours.run(feeds), expected, strict=True)]
    difference, output = max(zip(differences, (each.name for each in ours.outputs), strict=True))
    agrees: bool = difference <= arguments.tolerance
    print(f"the outputs {'agree' if agrees else 'DIFFER'}: they are apart by up to {difference:.2g}, in {output!r}")
    our_time, their_time = _times(lambda: ours.run(feeds), lambda: theirs.run(None, feeds))
    print(f"VMX {our_time * 1e3:.3g} ms, onnxruntime {their_time * 1e3:.3g} ms: speed-up {their_time / our_time:.2f}x")
    _print_slowest(ours, feeds)
    return agrees


def _read_inputs(texts: list[str]) -> dict[str, Any]:
    arrays: dict[str, Any] = {}
    for text in texts:
        name, _, path = ("", "", text) if text.endswith(".npz") else text.partition("=")
        if not path:
            raise InvalidArgumentError(f"--input {text!r} is not NAME=FILE.npy or FILE.npz")
        arrays |= {name: np.load(path)} if name else dict(np.load(path))
    return arrays


def _read_dims(texts: list[str], model: Model) -> dict[str, int]:
    known = sorted({size for each in model.inputs for size in each.shape if isinstance(size, str)})
    dims = {}
    for text in texts:
        name, _, size = text.rpartition("=")
        if name not in known or not size.isdecimal():
            raise InvalidArgumentError(f"--dim {text!r} is not NAME=N with one of the model's names: {known}")
        dims[name] = int(size)
    return dims


def _differences(got: Any, want: Any) -> Iterator[float]:
    """For each tensor, over its largest magnitude. Anything but floats must be equal."""
    if isinstance(got, dict) and isinstance(want, dict) and got.keys() == want.keys():
        yield from _differences(np.array([got[key] for key in want]), np.array(list(want.values())))
    elif isinstance(got, list) and isinstance(want, list) and len(got) == len(want):
        for pair in zip(got, want, strict=True):
            yield from _differences(*pair)
    elif isinstance(got, np.ndarray) and got.dtype.kind == "f" and got.shape == np.shape(want):
        finite = np.isfinite(got) & np.isfinite(want)
        if not np.array_equal(got[~finite], want[~finite], equal_nan=True):
            yield np.inf
        scale = max(float(np.abs(want[finite]).max(initial=0)), 1e-6)
        yield float(np.abs(got[finite].astype(float) - want[finite]).max(initial=0)) / scale
    else:
        yield 0 if np.array_equal(got, want) else np.inf


def _times(*runs: Callable[[], object]) -> list[float]:
    """The median seconds of each, in alternating turns."""
    turn_seconds, rest_seconds, least_turns = 0.2, 0.1, 3
    samples: list[list[float]] = [[] for _ in runs]
    end, turns = time.perf_counter() + SECONDS, 0
    while turns < least_turns or time.perf_counter() < end:
        turns += 1
        for run, seconds in zip(runs, samples, strict=True):
            time.sleep(rest_seconds)  # until the other's threads have stopped spinning
            start = now = time.perf_counter()
            while now < start + turn_seconds:
                run()
                seconds.append(time.perf_counter() - now)
                now = time.perf_counter()
    return [statistics.median(seconds) for seconds in samples]


def _print_slowest(model: Model, feeds: dict[str, Any]) -> None:
    launches: list[_native.Launch] = []
    model.run(feeds, profile=launches)
    seconds: dict[str, float] = collections.defaultdict(float)
    first_node: dict[str, str] = {}
    for kernel, nodes, _, length in launches:
        seconds[kernel] += length
        first_node.setdefault(kernel, nodes[0] if nodes else "")
    print("VMX's slowest kernels:")
    for kernel in sorted(seconds, key=lambda name: -seconds[name])[:SLOWEST_KERNELS]:
        print(f"  {seconds[kernel] / (sum(seconds.values()) or 1):4.0%}  {kernel}, as for node {first_node[kernel]!r}")
